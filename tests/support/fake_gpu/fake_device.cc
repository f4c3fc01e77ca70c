#include "tests/support/fake_gpu/fake_device.h"

#include <cuda_runtime_api.h>

#include <cstring>
#include <map>
#include <mutex>
#include <stdexcept>
#include <thread>
#include <utility>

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
    const auto after = blocks_.upper_bound(memory);
    if (after == blocks_.begin()) return false;
    const auto& [start, block] = *std::prev(after);
    return static_cast<const char*>(memory) - static_cast<const char*>(start) + bytes <=
           block.size();
  }

 private:
  std::mutex mutex_;
  std::map<const void*, std::vector<char>> blocks_;
};

Memory device_memory;
Memory pinned_memory;

thread_local cudaError_t last_error = cudaSuccess;

// Every call that needs the context ends with this.
cudaError_t Report(cudaError_t error = cudaSuccess) {
  if (fake_device.dead) error = cudaErrorIllegalAddress;
  if (error != cudaSuccess) last_error = error;
  return error;
}

cudaError_t Run(cudaStream_t stream, std::function<void()> kernel) {
  if (stream->invalidated) return Report(cudaErrorStreamCaptureInvalidated);
  if (stream->capture != nullptr) {
    stream->capture->kernels.push_back(std::move(kernel));
  } else if (!fake_device.dead) {
    stream->Enqueue(std::move(kernel));
  }
  return Report();
}

cudaError_t Invalidate(cudaStream_t stream) {
  stream->invalidated = true;
  return Report(cudaErrorStreamCaptureUnsupported);
}

}  // namespace

bool IsOnFakeDevice(const void* memory, size_t bytes) { return device_memory.Holds(memory, bytes); }

void LaunchFakeKernel(void* stream, std::function<void()> kernel) {
  ++fake_device.launches;
  Run(static_cast<cudaStream_t>(stream), std::move(kernel));
  const cudaError_t error = cudaGetLastError();
  if (error != cudaSuccess) throw std::runtime_error(cudaGetErrorString(error));
}

const char* cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorMemoryAllocation:
      return "out of memory";
    case cudaErrorIllegalAddress:
      return "an illegal address";
    case cudaErrorStreamCaptureUnsupported:
      return "not permitted in a capture";
    case cudaErrorStreamCaptureInvalidated:
      return "an earlier error in the capture";
    default:
      return "invalid use";
  }
}

cudaError_t cudaGetLastError() {
  Report();
  return std::exchange(last_error, cudaSuccess);
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"no GPU", 9, 0};
  return cudaSuccess;
}
cudaError_t cudaSetDevice(int device) {
  return Report(device == 0 ? cudaSuccess : cudaErrorInvalidValue);
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  *free = *total = size_t{1} << 32;
  return Report();
}
cudaError_t cudaMalloc(void** memory, size_t bytes) {
  return Report(fake_device.has_memory ? device_memory.Allocate(memory, bytes)
                                       : cudaErrorMemoryAllocation);
}
cudaError_t cudaMallocHost(void** memory, size_t bytes) {
  return Report(pinned_memory.Allocate(memory, bytes));
}
cudaError_t cudaFree(void* memory) { return Report(device_memory.Free(memory)); }
cudaError_t cudaFreeHost(void* memory) { return Report(pinned_memory.Free(memory)); }

// With memory that is not pinned the real one would block, perhaps behind a call that hangs.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  const bool up = kind == cudaMemcpyHostToDevice;
  if (!device_memory.Holds(up ? to : from, bytes) || !pinned_memory.Holds(up ? from : to, bytes)) {
    return Report(cudaErrorInvalidValue);
  }
  return Run(stream, [=] { std::memcpy(to, from, bytes); });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  if (!fake_device.dead) *stream = new FakeStream;
  return Report();
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  if (stream->capture != nullptr) return Invalidate(stream);
  return Report(stream->pending > 0 ? cudaErrorNotReady : cudaSuccess);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (stream->capture != nullptr) return Invalidate(stream);
  ++fake_device.waits;
  while (stream->pending > 0) std::this_thread::yield();
  return Report();
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return Report();
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  if (!fake_device.dead) *event = new FakeEvent;
  return Report();
}

// The real two may join streams within a capture, which eligo never means to do.
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  if (stream->capture != nullptr) return Invalidate(stream);
  event->reached = std::make_shared<std::atomic<bool>>(false);
  stream->Enqueue([reached = event->reached] {
    *reached = true;
    reached->notify_all();
  });
  return Report();
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  if (stream->capture != nullptr) return Invalidate(stream);
  return Run(stream, [reached = event->reached] { reached->wait(false); });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return Report();
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture != nullptr || fake_device.dead) return Report(cudaErrorIllegalState);
  stream->capture = std::make_unique<FakeGraph>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  std::unique_ptr<FakeGraph> captured = std::move(stream->capture);
  if (captured == nullptr || fake_device.dead) return Report(cudaErrorIllegalState);
  if (std::exchange(stream->invalidated, false)) return Report(cudaErrorStreamCaptureInvalidated);
  ++fake_device.graphs;
  *graph = captured.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph, size_t /*flags*/) {
  if (!fake_device.has_room_for_graphs || fake_device.dead)
    return Report(cudaErrorMemoryAllocation);
  ++fake_device.graphs;
  *executable = new FakeGraph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  ++fake_device.replays;
  return Run(stream, [executable] {
    for (const std::function<void()>& kernel : executable->kernels) kernel();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  --fake_device.graphs;
  delete graph;
  return Report();
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}
