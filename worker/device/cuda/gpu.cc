#include "worker/device/gpu.h"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>
#include <cuda_runtime_api.h>

#include <map>
#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "worker/backends/torch/module.h"
#include "worker/collective/nccl_group.h"
#include "worker/device/queue.h"

namespace eligo::torch_backend {
namespace {

// LibTorch's pool has few streams, so shards share them. They take turns, or one's work could end
// up in another's graph.
std::mutex& TurnOn(cudaStream_t stream) {
  static std::mutex mutex;
  static std::map<cudaStream_t, std::mutex> turns;
  const std::scoped_lock lock(mutex);
  return turns[stream];
}

class GpuQueue final : public Queue {
 public:
  explicit GpuQueue(int index)
      : stream_(c10::cuda::getStreamFromPool(/*isHighPriority=*/false, index)),
        turn_(TurnOn(stream_)) {}
  // The memory that the work uses is freed next.
  ~GpuQueue() override {
    const std::scoped_lock lock(turn_);
    cudaStreamSynchronize(stream_);
  }

  void Within(absl::FunctionRef<void()> work) override {
    const std::scoped_lock lock(turn_);
    const c10::cuda::CUDAStreamGuard guard(stream_);
    work();
  }

  void Repeat(absl::FunctionRef<void()> work) override {
    if (graph_) return graph_->replay();
    // The first time is for real, since cuBLAS sets itself up on first use, which no graph can
    // record.
    work();
    Wait();
    static std::mutex capturing;
    const std::scoped_lock lock(capturing);
    // A graph has memory of its own, and cannot use what that run has left in the cache.
    c10::cuda::CUDACachingAllocator::emptyCache();
    graph_.emplace().capture_begin({0, 0}, cudaStreamCaptureModeThreadLocal);
    try {
      work();
    } catch (...) {
      graph_->capture_end();  // Or the stream would record for ever.
      throw;
    }
    graph_->capture_end();
  }

  void Wait() override { stream_.synchronize(); }
  void* cuda_stream() const override { return stream_.stream(); }

 private:
  const c10::cuda::CUDAStream stream_;
  std::mutex& turn_;
  std::optional<at::cuda::CUDAGraph> graph_;
};

GpuMemory MeasureMemory(int index) {
  size_t free = 0;
  size_t total = 0;
  if (cudaSetDevice(index) == cudaSuccess) cudaMemGetInfo(&free, &total);
  return {static_cast<int64_t>(total - free), static_cast<int64_t>(total)};
}

absl::StatusOr<Gpu> OpenGpu(int index) {
  const auto refusal = [](const auto&... words) {
    return absl::FailedPreconditionError(absl::StrCat(words...));
  };
  int driver = 0;
  cudaDriverGetVersion(&driver);
  if (driver == 0) {
    return refusal("no NVIDIA driver is installed; a container must be started with its GPUs");
  }
  if (driver / 1000 < CUDART_VERSION / 1000) {
    return refusal("the NVIDIA driver is for CUDA ", driver / 1000,
                   ", and this eligo needs one for ", CUDART_VERSION / 1000, " or later");
  }
  int count = 0;
  cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess && index >= count) {
    return refusal("there is no such GPU; the last one is cuda:", count - 1);
  }
  cudaDeviceProp properties{};
  if (error == cudaSuccess) error = cudaGetDeviceProperties(&properties, index);
  if (error == cudaSuccess) error = cudaSetDevice(index);
  if (error != cudaSuccess) return refusal("CUDA cannot use it: ", cudaGetErrorString(error));
  if (properties.major < 8) {
    return refusal(properties.name, " has compute capability ", properties.major, ".",
                   properties.minor, ", and eligo needs 8.0 or more");
  }
  return Gpu{.model = properties.name,
             .memory = [index] { return MeasureMemory(index); },
             .collective = MakeNccl(index)};
}

}  // namespace

ELIGO_EXPORT const Gpus kEligoGpus = {&OpenGpu};

std::unique_ptr<Queue> MakeGpuQueue(int index) { return std::make_unique<GpuQueue>(index); }

}  // namespace eligo::torch_backend
