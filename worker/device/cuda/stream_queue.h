// A shard's CUDA stream and graph. It calls only the CUDA runtime, so that it can be tested without
// LibTorch or a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "worker/device/queue.h"

namespace eligo::torch_backend {

// What a queue needs of the library whose work it carries.
class TensorLibrary {
 public:
  virtual ~TensorLibrary() = default;

  virtual void OnStream(cudaStream_t stream, absl::FunctionRef<void()> work) = 0;

  // Whether it can allocate while a graph is captured. If not, no graph is made.
  virtual bool has_pools() const = 0;
  // From Begin to End the stream's tensors come from a pool of their own, and nothing else gets
  // that memory until Release.
  virtual void BeginPool(cudaStream_t stream) = 0;
  virtual void EndPool() = 0;
  virtual void ReleasePool() = 0;
};

// No other queue has its stream while it lives. A failed capture throws its first error, and leaves
// the stream and the library fit for use.
std::unique_ptr<Queue> MakeStreamQueue(int device, std::unique_ptr<TensorLibrary> library);

}  // namespace eligo::torch_backend
