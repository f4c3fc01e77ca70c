// A shard's memory on a device, which the host allocates, and the work that it can ask for there.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/base/random.h"
#include "core/protocol/update_rule.h"
#include "core/tensor/action_units.h"
#include "worker/device/kernels/operations.h"
#include "worker/envs/step.h"
#include "worker/rollout/episode.h"
#include "worker/rollout/scaling.h"

namespace eligo::device {

// What follows from the job's step count.
struct Settings {
  double temperature = 1;
  double held_noise = 0;
  std::array<double, 4> scheduled{};  // The algorithm's own.
  bool measures = false;              // Whether the figures that are costly are due.
};

// All that the host changes between two calls of the same work.
struct Controls {
  uint64_t clock;  // How many steps each environment had taken before the rollout.
  int64_t step;    // Of the rollout. The collector moves it on.
  UpdateIndex update;
  Settings settings;
  Spread running_returns;
  double running_observations;  // Their count.
};

// A figure, as Average has it.
struct Total {
  double sum;
  double count;
};

// The collector's figures. An algorithm's own follow them.
enum : uint8_t { kTdErrorSlot, kEntropySlot, kFirstOwnSlot };

struct ActionSpace {
  constexpr int64_t policy_size() const { return options + 2 * dimensions; }

  int64_t choices;
  int64_t options;           // Of all choices.
  int64_t dimensions;        // Of the continuous actions.
  const int32_t* sizes;      // [choices]
  const ActionUnits* units;  // [dimensions]
};

// How observations are packed on their way to the device. A row has the columns [first, first +
// floats) as float32, and then each of the others as a byte.
struct Packing {
  constexpr int64_t row_bytes() const { return (3 * floats + width + 3) / 4 * 4; }
  ELIGO_ANYWHERE float At(const std::byte* rows, int64_t row, int64_t column) const {
    const std::byte* const packed = rows + row * row_bytes();
    if (column >= first && column < first + floats) {
      return reinterpret_cast<const float*>(packed)[column - first];
    }
    return static_cast<uint8_t>(packed[4 * floats + (column < first ? column : column - floats)]);
  }

  int64_t width;
  int64_t first;
  int64_t floats;
};

// One step's actions, and what the environments answer.
struct Exchange {
  int32_t* chosen;  // [envs, choices]
  float* amounts;   // [envs, dimensions]

  Packing* packing;
  double* rewards;     // [envs]
  int32_t* last_rows;  // [envs]: where an episode was cut off, the row of its last observation
  Ending* endings;     // [envs]
  uint8_t* masks;      // [envs, options], or null
  std::byte* rows;     // Each environment's next observation, and then the last ones.
};

// The first number of an environment's that is not finite.
struct Fault {
  enum Kind : int32_t { kNoFault, kPolicy, kTdError };

  Kind kind;
  int32_t epoch;
  int64_t step;
  int64_t index;  // In the policy.
  double value;
  double reward;  // These two are a TD error's.
  double critic;
};

struct Summary {
  struct Episode {
    int64_t step;
    int64_t env;
    double total_reward;
    int64_t length;
  };

  bool has_fault;
  double played_steps;  // Those that were not idle.
  double return_moments[2];
  RewardScaling reward_scaling;
  int64_t episode_count;
  int64_t running_steps;
  Episode episodes[kReportedEpisodes];  // From the last one back.
};

// A sample is numbered step·envs + env. A minibatch is of sequences, which are single samples or
// whole environments.
struct Rollout {
  constexpr int64_t envs() const { return range.count; }
  constexpr int64_t samples() const { return steps * range.count; }
  constexpr int64_t sequences() const { return samples() / sequence_steps; }
  // Of the largest minibatch, which is the network's batch.
  constexpr int64_t batch_sequences() const {
    return (sequences() + minibatches - 1) / minibatches;
  }
  constexpr int64_t batch_rows() const { return batch_sequences() * sequence_steps; }

  EnvRange range;
  int64_t steps;
  int64_t width;  // Of an observation.
  int64_t state_size;
  bool wide;  // Whether the model's values are float64.
  ActionSpace space;
  double gamma;
  double intensity_decay;
  int normalizer_version;
  bool scales_rewards;
  int epochs;
  int minibatches;
  int64_t sequence_steps;
  int64_t most_cuts;  // How often a time limit can cut off one environment's episodes in a rollout.

  Controls* controls;
  double* scaling;  // The observations' running means, then their scales, then their variances.
  void* parameters;
  Exchange exchange;

  // These last from one rollout to the next. The current observations are the last.
  float* observations;        // [steps + 1, envs, width]
  uint8_t* masks;             // [steps + 1, envs, options], or null
  EpisodeProgress* episodes;  // [envs]
  void* states;               // [envs, state_size]

  void* gradient;
  Total* figures;
  Summary* summary;
  double* observation_moments;  // The means and then the variances, or null.
  double* at_bounds;            // [dimensions]: how many actions were
  Fault* faults;                // [envs]
};

// The half of a shard's work that no algorithm owns. A rollout is Begin, then for each step Act,
// the environments' answer and Take, and then End.
class Steps {
 public:
  virtual ~Steps() = default;

  virtual void Begin() = 0;
  virtual void Act() = 0;
  virtual void Take() = 0;
  virtual void End() = 0;

  // No environment has been cut off more often than this in the rollout. The work that follows
  // depends on it, though its results do not.
  int64_t cuts = 1;
};

// An algorithm's half. The network has the present parameters, and the controls name the update.
class Updates {
 public:
  virtual ~Updates() = default;

  virtual Steps& collector() = 0;

  virtual void BeginEpoch(bool /*first*/) {}
  // Writes the gradient, summed over the update's samples, and the figures.
  virtual void Differentiate() = 0;
  // Writes the figures that are costly.
  virtual void Measure() {}

  // What it carries from one rollout to the next, in the host's memory.
  virtual void Save(std::span<std::byte> /*carried*/) {}
  virtual void Restore(std::span<const std::byte> /*carried*/) {}
};

}  // namespace eligo::device
