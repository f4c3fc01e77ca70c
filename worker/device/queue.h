#pragma once

#include <memory>

#include "absl/functional/function_ref.h"

namespace eligo::torch_backend {

// Where one shard's work goes, in order. This one is for LibTorch's CPU device, which does it at
// once. Any may throw.
class Queue {
 public:
  virtual ~Queue() = default;

  // LibTorch's calls in `work` go to this queue. The other methods are called from there.
  virtual void Within(absl::FunctionRef<void()> work) { work(); }

  // `work` must make the same calls on the same memory each time, and wait for nothing: a GPU
  // records them once, as a graph, and replays that.
  virtual void Repeat(absl::FunctionRef<void()> work) { work(); }

  virtual void Wait() {}

  // Null for the CPU.
  virtual void* cuda_stream() const { return nullptr; }
};

// This and kEligoGpus are all that differs between a build with CUDA (cuda/gpu.cc) and one without
// (no_gpu.cc).
std::unique_ptr<Queue> MakeGpuQueue(int index);

}  // namespace eligo::torch_backend
