// A CUDA stream and its graphs. It calls only the CUDA runtime, so that it can be tested without
// LibTorch or a GPU.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>

#include "worker/device/queue.h"

namespace eligo::device {

// What a queue needs of the library whose work it carries.
class TensorLibrary {
 public:
  virtual ~TensorLibrary() = default;

  // The stream and its GPU are the current ones while the work runs.
  virtual void OnStream(cudaStream_t stream, absl::FunctionRef<void()> work) = 0;
  // For work that only launches kernels.
  virtual void Launch(cudaStream_t stream, const std::function<void()>& work) {
    OnStream(stream, work);
  }

  // Whether it can allocate while a graph is captured. If not, no graph is made.
  virtual bool has_pools() const = 0;
  // From Begin to End the stream's tensors come from a pool of their own, and nothing else gets
  // that memory until each Begin has had its Release.
  virtual void BeginPool(cudaStream_t stream) = 0;
  virtual void EndPool() = 0;
  virtual void ReleasePool() = 0;
};

// No other queue has its stream while it lives. A failed capture throws its first error, and leaves
// the stream and the library fit for use.
std::unique_ptr<Queue> MakeStreamQueue(int device, std::unique_ptr<TensorLibrary> library);

}  // namespace eligo::device
