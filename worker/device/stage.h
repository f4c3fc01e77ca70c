#pragma once

#include "absl/status/status.h"
#include "worker/device/arena.h"
#include "worker/device/environments.h"
#include "worker/device/play.h"
#include "worker/device/queue.h"
#include "worker/model/graph.h"

namespace eligo::torch_backend {

// The environments' side of a device's rollout: a built-in task's copy there, or the pinned buffers
// through which any other is stepped. Call it within the queue. Its arguments must outlive it.
class Stage {
 public:
  Stage(const DeviceEnvironments& source, const Graph& graph, int steps, const Controls* controls,
        Arena& arena, Queue& queue);

  const Play& play() const { return play_; }
  // Whether Step stays on the device, and so never fails or waits.
  bool resident() const { return source_.builtin.has_value(); }

  void Load(const Observations& current);
  void Store() const;

  // Takes the actions that were drawn for that step.
  absl::Status Step(int step);
  // Makes the rollout's last observations the next one's first.
  void Rewind() const;

 private:
  void Show(const Observations& observations, int64_t step, bool pinned) const;

  const DeviceEnvironments& source_;
  Arena& arena_;
  Queue& queue_;
  Play play_{};
  BuiltinOnDevice builtin_{};

  std::span<int32_t> chosen_;
  std::span<float> amounts_;
  Transitions transitions_;
};

}  // namespace eligo::torch_backend
