#include "worker/backends/choice.h"

#include <type_traits>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/backends/simd/simd_network.h"
#include "worker/backends/torch_loader.h"

namespace eligo {
namespace {

// Why simd cannot run the graph on the device.
absl::Status CheckSimd(const Graph& graph, std::string_view device) {
  if (graph.parameters.type() != DataType::kFloat32) {
    return absl::InvalidArgumentError("simd computes only in float32");
  }
  if (device != "cpu") {
    return absl::FailedPreconditionError(absl::StrCat("simd does not run on ", device));
  }
  return absl::OkStatus();
}

}  // namespace

double BackendChoice::EstimateMemory(const Graph& graph, const NetworkConfig& config,
                                     const TraceLayout& traces) const {
  return simd ? simd::EstimateMemory(graph, config, traces)
              : EstimateTorchMemory(graph, config, traces);
}

template <typename Real>
absl::StatusOr<std::unique_ptr<Network<Real>>> BackendChoice::MakeNetwork(
    const Graph& graph, const NetworkConfig& config) const {
  if constexpr (std::is_same_v<Real, float>) {
    if (simd) return simd::MakeNetwork(graph, config);
  }
  ELIGO_ASSIGN_OR_RETURN(const TorchNetworks* torch, LoadFromTorch<TorchNetworks>());
  return std::get<TorchNetworks::Factory<Real>>(torch->factories)(graph, config);
}

template absl::StatusOr<std::unique_ptr<Network<float>>> BackendChoice::MakeNetwork(
    const Graph&, const NetworkConfig&) const;
template absl::StatusOr<std::unique_ptr<Network<double>>> BackendChoice::MakeNetwork(
    const Graph&, const NetworkConfig&) const;

absl::StatusOr<BackendChoice> ChooseBackend(v1::Backend asked, const Graph& graph,
                                            std::string_view device) {
  BackendChoice choice{.reason = "the job asks for it"};
  if (asked != v1::BACKEND_TORCH) {
    const absl::Status fits = CheckSimd(graph, device);
    choice.simd = fits.ok();
    if (asked != v1::BACKEND_SIMD) {
      choice.reason = fits.ok() ? "the fastest that runs this model" : fits.message();
    } else if (!fits.ok()) {
      return absl::Status(fits.code(), absl::StrCat("execution.backend: ", fits.message(),
                                                    "; choose auto or torch"));
    }
  }
  if (!choice.simd) ELIGO_RETURN_IF_ERROR(CheckTorchAvailable());
  return choice;
}

}  // namespace eligo
