#include "worker/device/cuda/stream_queue.h"

#include <exception>
#include <map>
#include <mutex>
#include <stdexcept>
#include <vector>

#include "absl/strings/str_cat.h"

namespace eligo::device {
namespace {

void ThrowIfFailed(cudaError_t error) {
  if (error == cudaSuccess) return;
  cudaGetLastError();  // Or the thread's next launch would report it.
  throw std::runtime_error(absl::StrCat("CUDA: ", cudaGetErrorString(error)));
}

// Streams are used again and never destroyed, since LibTorch keeps a cuBLAS workspace for each one
// that it has seen. Its own pool of 32 would make shards share them.
class IdleStreams {
 public:
  static IdleStreams& Get() {
    static IdleStreams& streams = *new IdleStreams;
    return streams;
  }

  cudaStream_t Take(int device) {
    const std::scoped_lock lock(mutex_);
    cudaStream_t stream = nullptr;
    if (std::vector<cudaStream_t>& idle = by_device_[device]; !idle.empty()) {
      stream = idle.back();
      idle.pop_back();
    } else {
      ThrowIfFailed(cudaSetDevice(device));
      ThrowIfFailed(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    return stream;
  }

  void Return(int device, cudaStream_t stream) {
    const std::scoped_lock lock(mutex_);
    by_device_[device].push_back(stream);
  }

 private:
  std::mutex mutex_;
  std::map<int, std::vector<cudaStream_t>> by_device_;
};

// One graph at a time is made or destroyed, since both change the allocator's pools.
constinit std::mutex graph_turn;

class StreamQueue final : public Queue {
 public:
  StreamQueue(int device, std::unique_ptr<TensorLibrary> library)
      : device_(device), library_(std::move(library)), stream_(IdleStreams::Get().Take(device)) {}
  StreamQueue(const StreamQueue&) = delete;

  ~StreamQueue() override {
    cudaStreamSynchronize(stream_);  // The memory that the work uses is freed next.
    if (event_ != nullptr) cudaEventDestroy(event_);
    for (const auto& [key, graph] : graphs_) {
      const std::scoped_lock lock(graph_turn);
      cudaGraphExecDestroy(graph);
      library_->ReleasePool();
    }
    IdleStreams::Get().Return(device_, stream_);
  }

  void Allocating(absl::FunctionRef<void()> work) override { library_->OnStream(stream_, work); }
  void Launch(const std::function<void()>& work) override { library_->Launch(stream_, work); }

  void Repeat(int64_t key, absl::FunctionRef<void()> work) override {
    if (const auto graph = graphs_.find(key); graph != graphs_.end()) {
      return OnDevice([&] { ThrowIfFailed(cudaGraphLaunch(graph->second, stream_)); });
    }
    // The first time is for real, since cuBLAS sets itself up on first use, which no graph can
    // record.
    work();
    if (!library_->has_pools()) return;
    Wait();
    const std::scoped_lock lock(graph_turn);
    std::exception_ptr failure;
    OnDevice([&] {
      library_->BeginPool(stream_);
      failure = Capture(key, work);
      library_->EndPool();
    });
    if (failure == nullptr) return;
    library_->ReleasePool();
    std::rethrow_exception(failure);
  }

  // A wait is for what the event held when it was queued, so one event serves them all.
  void Follow(Queue& other) override {
    OnDevice([&] {
      if (event_ == nullptr)
        ThrowIfFailed(cudaEventCreateWithFlags(&event_, cudaEventDisableTiming));
      ThrowIfFailed(cudaEventRecord(event_, static_cast<cudaStream_t>(other.cuda_stream())));
      ThrowIfFailed(cudaStreamWaitEvent(stream_, event_, 0));
    });
  }

  void Wait() override { ThrowIfFailed(cudaStreamSynchronize(stream_)); }
  void* cuda_stream() const override { return stream_; }

 private:
  // With the stream's GPU as the thread's current one.
  void OnDevice(absl::FunctionRef<void()> work) { library_->OnStream(stream_, work); }

  // Adds the graph, or returns the first error. Those after it say only that there was one.
  std::exception_ptr Capture(int64_t key, absl::FunctionRef<void()> work) {
    std::exception_ptr first;
    const auto attempt = [&](absl::FunctionRef<void()> step) {
      try {
        step();
      } catch (...) {
        if (first == nullptr) first = std::current_exception();
      }
      return first == nullptr;
    };
    constexpr auto kMode = cudaStreamCaptureModeThreadLocal;
    if (!attempt([&] { ThrowIfFailed(cudaStreamBeginCapture(stream_, kMode)); })) return first;
    attempt(work);
    cudaGraph_t captured = nullptr;
    if (attempt([&] { ThrowIfFailed(cudaStreamEndCapture(stream_, &captured)); })) {
      attempt([&] {
        cudaGraphExec_t graph = nullptr;
        ThrowIfFailed(cudaGraphInstantiate(&graph, captured, 0));
        graphs_[key] = graph;
      });
    }
    if (captured != nullptr) cudaGraphDestroy(captured);
    return first;
  }

  const int device_;
  const std::unique_ptr<TensorLibrary> library_;
  cudaStream_t stream_;
  cudaEvent_t event_ = nullptr;
  // They share one pool, since no two run at once and none leaves a tensor for another.
  std::map<int64_t, cudaGraphExec_t> graphs_;
};

}  // namespace

std::unique_ptr<Queue> MakeStreamQueue(int device, std::unique_ptr<TensorLibrary> library) {
  return std::make_unique<StreamQueue>(device, std::move(library));
}

}  // namespace eligo::device
