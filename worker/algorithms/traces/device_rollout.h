// A shard's whole rollout on a device, from the observations to the gradient (docs/gpu.md).
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/moments.h"
#include "worker/algorithms/traces/rule.h"
#include "worker/device/environments.h"
#include "worker/envs/step.h"
#include "worker/network/network.h"
#include "worker/rollout/episode.h"

namespace eligo::traces {

// What a rollout takes beside the weights.
struct DeviceRound {
  uint64_t clock = 0;  // How many steps each environment has taken.
  double temperature = 1;
  double entropy_weight = 0;
  bool measure_traces = false;
};

struct DeviceResult {
  struct Episode {
    int step;
    int env;  // Within the shard, as is a fault's.
    double total_reward;
    int64_t length;
  };
  // The first number that is not finite.
  struct Fault {
    int step;
    int env;
    std::string what;
  };

  TensorList gradient;
  Normalizer statistics;
  int64_t episode_count = 0;
  std::vector<Episode> episodes;  // The last ones, by step and then by environment.
  double td_error_sum = 0;
  double entropy_sum = 0;
  double trace_square_sum = 0;
  std::optional<Fault> fault;
};

// Not thread-safe. After an error, only the destructor may be called.
class DeviceRollout {
 public:
  virtual ~DeviceRollout() = default;

  // Comes first, once. Copies these and a built-in task's memory to the device. Traces are in
  // the form of Traces::Save, or empty if they are zero. `states` are a recurrent model's.
  virtual absl::Status Load(const Observations& current, std::span<const EpisodeProgress> episodes,
                            std::span<const std::byte> states, std::string_view traces) = 0;
  // These copy them back, between rollouts.
  virtual absl::Status Store(std::span<EpisodeProgress> episodes, std::span<std::byte> states) = 0;
  virtual absl::Status StoreTraces(std::span<std::byte> traces) = 0;

  // Sets the device to work. With a built-in task, it does not wait for it.
  virtual absl::Status Begin(const TensorList& parameters, const Normalizer& normalizer,
                             const DeviceRound& round) = 0;
  virtual absl::StatusOr<DeviceResult> Finish() = 0;
};

// For LoadFromTorch.
struct DeviceRollouts {
  static constexpr char kSymbol[] = "kEligoTraceRollouts";

  // On any of LibTorch's devices. It keeps no reference to its arguments.
  std::unique_ptr<DeviceRollout> (*make)(const Graph&, const NetworkConfig&, const TraceLayout&,
                                         const Rule&, DeviceEnvironments);
};

}  // namespace eligo::traces
