// The backend that runs every operation, for rollouts that the processor plays.
//
// Act computes the actor alone and keeps only the observations. Evaluate then runs the whole graph
// once over the rollout, in the order that the traces need: environment after environment.
#include "worker/backends/torch/torch_backend.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <algorithm>

#include "core/status_macros.h"
#include "worker/backends/torch/guard.h"
#include "worker/backends/torch/model.h"

namespace eligo::torch_backend {
namespace {

using at::Tensor;

template <typename Real>
class TorchBackend final : public Backend<Real> {
 public:
  TorchBackend(const Graph& graph, const BackendConfig& config)
      : model_(graph, config), config_(model_.config()), width_(graph.observation_size()) {}

  absl::Status Allocate() {
    return Guard([&] {
      model_.Allocate();
      observations_ = at::zeros({config_.envs, config_.steps, width_}, kType);
    });
  }

  absl::Status SetParameters(const TensorList& parameters) override {
    const std::span<const Real> values = parameters.buffer().As<Real>();
    return Guard([&] {
      model_.SetParameters(
          at::from_blob(const_cast<Real*>(values.data()), {std::ssize(values)}, kType));
    });
  }

  absl::Status Act(int step, std::span<const Real> observations, std::span<Real> policy) override {
    return Guard([&] {
      Real* record = observations_.template data_ptr<Real>() + step * width_;
      for (int64_t env = 0; env < config_.envs; ++env) {
        std::copy_n(&observations[env * width_], width_, record + env * config_.steps * width_);
      }
      CopyOut(model_.Policy(CopyIn(observations)), policy);
    });
  }

  absl::Status Evaluate(std::span<Real> values, std::span<const Real> extra_observations,
                        std::span<Real> extra_values) override {
    return Guard([&] {
      if (!extra_values.empty()) CopyOut(model_.Values(CopyIn(extra_observations)), extra_values);
      CopyOut(model_.Record(observations_).t(), values);
    });
  }

  absl::Status Learn(const std::array<HeadTerms<Real>, kHeads>& terms,
                     TensorList& gradient) override {
    return Guard([&] {
      std::array<Tensor, kHeads> seeds;
      std::array<TraceWeights, kHeads> weights;
      for (const Head head : {kActor, kCritic}) {
        seeds[head] = ByEnvironment(terms[head].seeds).flatten(0, 1);
        weights[head] = {.gradient = ByEnvironment(terms[head].gradient_weight).squeeze(2),
                         .carry = ByEnvironment(terms[head].carry_weight).squeeze(2)};
      }
      model_.Learn(seeds, weights);
      CopyOut(model_.gradient(), gradient.MutableValues<Real>());
    });
  }

  absl::Status SaveTraces(std::span<Real> traces) const override {
    return Guard([&] { model_.SaveTraces(std::as_writable_bytes(traces)); });
  }

  absl::Status RestoreTraces(std::span<const Real> traces) override {
    return Guard([&] { model_.RestoreTraces(std::as_bytes(traces)); });
  }

  absl::StatusOr<double> TraceSquareSum() const override {
    double sum = 0;
    ELIGO_RETURN_IF_ERROR(Guard([&] { sum = model_.TraceSquareSum().template item<double>(); }));
    return sum;
  }

 private:
  static constexpr at::ScalarType kType = c10::CppTypeToScalarType<Real>::value;

  absl::Status Guard(absl::FunctionRef<void()> work) const {
    return Guarded(work, model_.running());
  }

  // Always a copy: MKL's last bits can depend on the alignment of what it reads.
  static Tensor CopyIn(std::span<const Real> values) {
    Tensor tensor = at::empty({std::ssize(values)}, kType);
    std::ranges::copy(values, tensor.data_ptr<Real>());
    return tensor;
  }

  static void CopyOut(const Tensor& tensor, std::span<Real> values) {
    std::copy_n(tensor.contiguous().const_data_ptr<Real>(), values.size(), values.data());
  }

  // [steps, envs, n] → [envs, steps, n]
  Tensor ByEnvironment(std::span<const Real> values) const {
    return CopyIn(values).view({config_.steps, config_.envs, -1}).transpose(0, 1).contiguous();
  }

  Model model_;
  const BackendConfig& config_;
  const int64_t width_;
  Tensor observations_;  // [envs, steps, width]
};

}  // namespace

template <typename Real>
absl::StatusOr<std::unique_ptr<Backend<Real>>> MakeBackend(const Graph& graph,
                                                           const BackendConfig& config) {
  auto backend = std::make_unique<TorchBackend<Real>>(graph, config);
  ELIGO_RETURN_IF_ERROR(backend->Allocate());
  return backend;
}

template absl::StatusOr<std::unique_ptr<Backend<float>>> MakeBackend(const Graph&,
                                                                     const BackendConfig&);
template absl::StatusOr<std::unique_ptr<Backend<double>>> MakeBackend(const Graph&,
                                                                      const BackendConfig&);

}  // namespace eligo::torch_backend
