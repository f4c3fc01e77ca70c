#pragma once

#include <memory>

#include "tests/support/fake_gpu/fake_device.h"
#include "worker/device/cuda/stream_queue.h"

namespace eligo {

// Stands in for LibTorch beside a queue. What is launched runs later, on the stream's thread, and a
// graph replays it with the arguments that it had. Pools are only counted.
class FakeLibrary final : public device::TensorLibrary {
 public:
  struct Pools {
    bool enabled = true;
    int open = 0;  // Begun, and not ended.
    int kept = 0;  // Begun, and not released.
  };

  // `pools` must outlive it.
  static std::unique_ptr<device::Queue> MakeQueue(Pools& pools) {
    return device::MakeStreamQueue(0, std::make_unique<FakeLibrary>(pools));
  }

  explicit FakeLibrary(Pools& pools) : pools_(pools) {}

  void OnStream(cudaStream_t /*stream*/, absl::FunctionRef<void()> work) override { work(); }
  void Launch(cudaStream_t stream, const std::function<void()>& work) override {
    LaunchFakeKernel(stream, work);
  }
  bool has_pools() const override { return pools_.enabled; }
  void BeginPool(cudaStream_t /*stream*/) override {
    ++pools_.open;
    ++pools_.kept;
  }
  void EndPool() override { --pools_.open; }
  void ReleasePool() override { --pools_.kept; }

 private:
  Pools& pools_;
};

}  // namespace eligo
