#include <stdexcept>

#include "worker/backends/torch/export.h"
#include "worker/device/gpu.h"
#include "worker/device/queue.h"

namespace eligo::device {
namespace {

absl::StatusOr<Gpu> OpenGpu(int /*index*/) {
  return absl::NotFoundError(
      "this eligo was built without CUDA; build it with ELIGO_CUDA=1, as docs/gpu.md says");
}

}  // namespace

ELIGO_EXPORT const Gpus kEligoGpus = {&OpenGpu};

std::unique_ptr<Queue> MakeGpuQueue(int index) {
  throw std::logic_error(std::string(OpenGpu(index).status().message()));
}

}  // namespace eligo::device
