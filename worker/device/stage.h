#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "worker/device/device.h"
#include "worker/envs/checked_environment.h"

namespace eligo::device {

// The environments' side of a rollout: a built-in task's copy on the device, or else the pinned
// memory through which they are stepped on the host. Call all but Step within the device's Guard.
class Stage {
 public:
  // Sets the rollout's exchange and its most cuts. The arguments must outlive it.
  Stage(const Devices& devices, Device& device, CheckedEnvironment& environment, Rollout& rollout);

  // Whether the environments step on the device.
  bool resident() const { return builtin_.has_value(); }

  // These two copy a built-in task's memory to the device and back, and wait.
  void Load();
  void Store() const;

  void BeginRollout();
  // Queues the step of a built-in task.
  void StepResident() const;

  // For any other: queues the actions' way here, steps once the host has waited for that, and
  // queues the answer's way back.
  void FetchActions() const;
  absl::Status Step();
  void SendAnswer() const;

  // At least as many as the times that any environment has been cut off in this rollout. It seldom
  // changes.
  int64_t cuts() const { return cuts_; }

 private:
  const Devices& devices_;
  Device& device_;
  CheckedEnvironment& environment_;
  const Rollout& rollout_;
  const std::optional<BuiltinMemory> builtin_;
  const size_t mask_size_;  // Of all environments.
  BuiltinTask task_{};
  int64_t cuts_ = 1;

  Exchange here_{};  // Pinned.
  std::vector<float> next_observations_;
  std::vector<float> last_observations_;
  std::vector<std::span<const float>> rows_;  // Of those two, which the last step sends.
  std::vector<int64_t> cut_counts_;
};

}  // namespace eligo::device
