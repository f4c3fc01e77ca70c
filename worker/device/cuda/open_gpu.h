#pragma once

#include "worker/device/gpu.h"

namespace eligo::device {

// Gpus::open, in a build with CUDA.
absl::StatusOr<Gpu> OpenGpu(int index);

}  // namespace eligo::device
