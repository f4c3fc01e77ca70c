#pragma once

#include "worker/device/gpu.h"

namespace eligo::torch_backend {

// Gpus::open, in a build with CUDA.
absl::StatusOr<Gpu> OpenGpu(int index);

}  // namespace eligo::torch_backend
