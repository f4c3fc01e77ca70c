#include "tests/worker/collective/fake/fake_device.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace {

class Memory {
 public:
  cudaError_t Allocate(void** memory, size_t bytes) {
    std::vector<char> block(bytes, '\xff');  // NaN, in either precision.
    *memory = block.data();
    const std::scoped_lock lock(mutex_);
    blocks_[*memory] = std::move(block);
    return cudaSuccess;
  }

  cudaError_t Free(void* memory) {
    const std::scoped_lock lock(mutex_);
    return memory == nullptr || blocks_.erase(memory) == 1 ? cudaSuccess : cudaErrorInvalidValue;
  }

  bool Holds(const void* memory, size_t bytes) {
    const std::scoped_lock lock(mutex_);
    return blocks_.contains(memory) && bytes <= blocks_[memory].size();
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::vector<char>> blocks_;
};

Memory device_memory;
Memory pinned_memory;

}  // namespace

bool IsOnFakeDevice(const void* memory, size_t bytes) { return device_memory.Holds(memory, bytes); }

const char* cudaGetErrorString(cudaError_t /*error*/) { return "invalid argument"; }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : cudaErrorInvalidValue; }

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return device_memory.Allocate(memory, bytes);
}
cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return pinned_memory.Allocate(memory, bytes);
}
cudaError_t cudaFree(void* memory) { return device_memory.Free(memory); }
cudaError_t cudaFreeHost(void* memory) { return pinned_memory.Free(memory); }

// With memory that is not pinned the real one would block, perhaps behind a call that hangs.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool up = kind == cudaMemcpyHostToDevice;
  if (!device_memory.Holds(up ? to : from, bytes) || !pinned_memory.Holds(up ? from : to, bytes)) {
    return cudaErrorInvalidValue;
  }
  stream->Enqueue([=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  *stream = new FakeStream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return stream->pending > 0 ? cudaErrorNotReady : cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  while (stream->pending > 0) std::this_thread::yield();
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}
