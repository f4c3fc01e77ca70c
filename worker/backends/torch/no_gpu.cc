#include <stdexcept>

#include "worker/backends/torch/gpu.h"

namespace eligo::torch_backend {

absl::StatusOr<Gpu> OpenGpu(int /*index*/) {
  return absl::FailedPreconditionError(
      "this eligo was built without CUDA; build it with ELIGO_CUDA=1, as docs/gpu.md says");
}

std::unique_ptr<Queue> MakeGpuQueue(int index) {
  throw std::logic_error(std::string(OpenGpu(index).status().message()));
}

}  // namespace eligo::torch_backend
