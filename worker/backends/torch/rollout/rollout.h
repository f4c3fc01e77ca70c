#pragma once

#include <memory>

#include "worker/backends/device_rollout.h"

namespace eligo::torch_backend {

// On any of LibTorch's devices. It keeps no reference to the graph.
absl::StatusOr<std::unique_ptr<DeviceRollout>> MakeRollout(const Graph& graph,
                                                           const BackendConfig& config,
                                                           DeviceJob job);

}  // namespace eligo::torch_backend
