#pragma once

#include <memory>

#include "worker/device/cuda/stream_queue.h"

namespace eligo {

// Stands in for LibTorch beside a queue. It only counts its pools.
class FakeLibrary final : public torch_backend::TensorLibrary {
 public:
  struct Pools {
    bool enabled = true;
    int open = 0;  // Begun, and not ended.
    int kept = 0;  // Begun, and not released.
  };

  // `pools` must outlive it.
  static std::unique_ptr<torch_backend::Queue> MakeQueue(Pools& pools) {
    return torch_backend::MakeStreamQueue(0, std::make_unique<FakeLibrary>(pools));
  }

  explicit FakeLibrary(Pools& pools) : pools_(pools) {}

  void OnStream(cudaStream_t /*stream*/, absl::FunctionRef<void()> work) override { work(); }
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
