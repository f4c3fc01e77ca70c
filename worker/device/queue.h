#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "absl/functional/function_ref.h"

namespace eligo::device {

// Where work for a device goes, in order. This one is for LibTorch's CPU device, which does it at
// once. Any may throw.
class Queue {
 public:
  virtual ~Queue() = default;

  // The memory that LibTorch gives out in `work` is for this queue.
  virtual void Allocating(absl::FunctionRef<void()> work) { work(); }

  // The kernels and LibTorch's calls in `work` go to this queue. It must own what it refers to.
  virtual void Launch(const std::function<void()>& work) { work(); }

  // Under one key, `work` must launch the same on the same memory each time, and wait for nothing:
  // a GPU records it once, as a graph, and replays that. No tensor of LibTorch's that it makes
  // keeps its values until the next work.
  virtual void Repeat(int64_t /*key*/, absl::FunctionRef<void()> work) { work(); }

  // Later work comes after all that the other queue, of the same kind, has now. The host goes on.
  virtual void Follow(Queue& /*other*/) {}

  // The host waits until all is done.
  virtual void Wait() {}

  // Null for the CPU.
  virtual void* cuda_stream() const { return nullptr; }
};

// This and kEligoGpus are all that differs between a build with CUDA (cuda/gpu.cc) and one without
// (no_gpu.cc).
std::unique_ptr<Queue> MakeGpuQueue(int index);

}  // namespace eligo::device
