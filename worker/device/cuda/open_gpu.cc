#include "worker/device/cuda/open_gpu.h"

#include <cuda_runtime_api.h>

#include "absl/strings/str_cat.h"
#include "worker/collective/nccl_group.h"

namespace eligo::device {
namespace {

GpuMemory MeasureMemory(int index) {
  size_t free = 0;
  size_t total = 0;
  if (cudaSetDevice(index) == cudaSuccess) cudaMemGetInfo(&free, &total);
  return {static_cast<int64_t>(total - free), static_cast<int64_t>(total)};
}

// An idle stream has no error of its own. It reports only those that end the whole context.
absl::Status CheckContext(cudaStream_t idle) {
  const cudaError_t error = cudaStreamQuery(idle);
  if (error == cudaSuccess) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("this process can no longer use its GPU: ", cudaGetErrorString(error)));
}

}  // namespace

absl::StatusOr<Gpu> OpenGpu(int index) {
  const auto refusal = [](const auto&... words) {
    return absl::FailedPreconditionError(absl::StrCat(words...));
  };
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) {
    return absl::NotFoundError(
        "no NVIDIA driver is installed; a container must be started with its GPUs");
  }
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return refusal("the NVIDIA driver is for CUDA ", driver / 1000,
                   ", and this eligo needs one for ", CUDART_VERSION / 1000, " or later");
  }
  int count = 0;
  cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && index >= count) {
    return absl::NotFoundError(
        absl::StrCat("there is no such GPU; the last one is cuda:", count - 1));
  }
  if (error == cudaErrorNoDevice) return absl::NotFoundError("there is no such GPU, nor any other");
  cudaDeviceProp properties{};
  if (error == cudaSuccess) error = cudaGetDeviceProperties(&properties, index);
  if (error == cudaSuccess) error = cudaSetDevice(index);
  cudaStream_t idle = nullptr;
  if (error == cudaSuccess) error = cudaStreamCreateWithFlags(&idle, cudaStreamNonBlocking);
  if (error != cudaSuccess) return refusal("CUDA cannot use it: ", cudaGetErrorString(error));
  if (properties.major < 8) {
    return refusal(properties.name, " has compute capability ", properties.major, ".",
                   properties.minor, ", and eligo needs 8.0 or more");
  }
  return Gpu{.model = properties.name,
             .memory = [index] { return MeasureMemory(index); },
             .health = [idle] { return CheckContext(idle); },
             .collective = MakeNccl(index)};
}

}  // namespace eligo::device
