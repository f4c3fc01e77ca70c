// All that calls LibTorch's CUDA interface.
#include "worker/device/gpu.h"

#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAGuard.h>

#include <cstdlib>

#include "worker/backends/torch/export.h"
#include "worker/device/cuda/open_gpu.h"
#include "worker/device/cuda/stream_queue.h"

namespace eligo::device {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

class LibTorch final : public TensorLibrary {
 public:
  explicit LibTorch(int device) : device_(static_cast<c10::DeviceIndex>(device)) {}

  void OnStream(cudaStream_t stream, absl::FunctionRef<void()> work) override {
    const c10::cuda::CUDAStreamGuard guard(c10::cuda::getStreamFromExternal(stream, device_));
    work();
  }

  bool has_pools() const override {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets a variable.
    return std::getenv("PYTORCH_NO_CUDA_MEMORY_CACHING") == nullptr;
  }
  void BeginPool(cudaStream_t stream) override {
    allocator::emptyCache();  // The pool cannot use what the run before has left there.
    allocator::beginAllocateToPool(device_, pool_,
                                   [stream](cudaStream_t asking) { return asking == stream; });
  }
  void EndPool() override { allocator::endAllocateToPool(device_, pool_); }
  void ReleasePool() override { allocator::releasePool(device_, pool_); }

 private:
  const c10::DeviceIndex device_;
  const c10::MempoolId_t pool_ = at::cuda::graph_pool_handle();
};

}  // namespace

ELIGO_EXPORT const Gpus kEligoGpus = {&OpenGpu};

std::unique_ptr<Queue> MakeGpuQueue(int index) {
  return MakeStreamQueue(index, std::make_unique<LibTorch>(index));
}

}  // namespace eligo::device
