#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/status_macros.h"
#include "core/formats/shard_state.h"
#include "eligo/v1/round.pb.h"
#include "worker/backends/torch_loader.h"
#include "worker/device/kernels/rollout.h"
#include "worker/network/trace_layout.h"
#include "worker/rollout/setup.h"

namespace eligo::device {

// All that a device needs of an algorithm, for one job. Its functions may refer to the job's setup.
struct Recipe {
  struct Figure {
    // With a rollout's first update, with each update, or where the settings say so.
    enum When : uint8_t { kOnce, kAlways, kWhenMeasured };

    std::string_view name;
    When when;
  };

  double gamma = 1;
  double intensity_decay = 1;
  v1::UpdatePlan plan;
  TraceLayout traces;
  std::vector<Figure> figures;  // By slot, from kFirstOwnSlot.
  double bytes_per_sample = 0;  // About what its Updates allocate, beside their collector.

  // At that step count.
  std::function<Settings(int64_t steps)> settings;
  // It may throw.
  std::function<absl::StatusOr<std::unique_ptr<Updates>>(Operations&, Network&, const Rollout&)>
      make_updates;

  // What the Updates carry between rollouts, as a section of a shard's state. Null if nothing.
  SectionWriter (*write_section)(const JobSetup&,
                                 std::function<absl::Status(std::span<std::byte>)> save) = nullptr;
  absl::Status (*read_section)(const JobSetup&, Sections&, std::span<const uint8_t> abandoned,
                               absl::FunctionRef<absl::Status(std::string_view)> restore) = nullptr;
};

// For `make_updates`, from the struct that an algorithm's kernels export.
template <typename Kernels, typename Constants>
auto UpdatesFrom(Constants constants) {
  return [constants](Operations& device, Network& network,
                     const Rollout& rollout) -> absl::StatusOr<std::unique_ptr<Updates>> {
    ELIGO_ASSIGN_OR_RETURN(const Kernels* kernels, LoadFromTorch<Kernels>());
    return kernels->make(device, network, rollout, constants);
  };
}

}  // namespace eligo::device
