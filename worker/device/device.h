// A device as the host sees it (docs/gpu.md).
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/device/kernels/ascent.h"
#include "worker/device/kernels/operations.h"
#include "worker/device/kernels/tasks.h"
#include "worker/device/queue.h"
#include "worker/network/network.h"

namespace eligo::device {

// One queue, with its memory and networks. Its destructor waits for the queue. Not thread-safe.
class Device : public Operations {
 public:
  // All else is called in `work`, whose exception becomes a status.
  virtual absl::Status Guard(absl::FunctionRef<void()> work) = 0;

  virtual Queue& queue() = 0;

  // It lives as long as the device, and keeps no reference to its arguments.
  virtual Network& MakeNetwork(const Graph& graph, int sequences, int steps,
                               const TraceLayout& traces) = 0;

  // Zeros in the host's memory, which the device can copy without the host.
  template <typename T>
  std::span<T> Pinned(size_t count) {
    return {static_cast<T*>(PinnedBytes(count * sizeof(T))), count};
  }

  // The host's memory must be left alone until it has waited.
  template <typename T>
  void Upload(std::span<T> from, void* to) {
    Copy(from.data(), to, from.size_bytes(), /*up=*/true);
  }
  template <typename T>
  void Download(const void* from, std::span<T> to) {
    Copy(from, to.data(), to.size_bytes(), /*up=*/false);
  }

  // It waits.
  template <typename T>
  T* CopyOf(std::span<const T> values) {
    T* const copy = Allocate<T>(values.size());
    Upload(values, copy);
    queue().Wait();
    return copy;
  }

 private:
  virtual void* PinnedBytes(int64_t bytes) = 0;
  virtual void Copy(const void* from, void* to, int64_t bytes, bool up) = 0;
};

// The same values on a device and in pinned memory.
template <typename T>
struct Mirrored {
  Mirrored() = default;
  Mirrored(Device& owner, int64_t count)
      : device(&owner), there(owner.Allocate<T>(count)), here(owner.Pinned<T>(count)) {}

  void Upload() const { device->Upload(here, there); }
  void Download() const { device->Download(there, here); }

  Device* device = nullptr;
  T* there = nullptr;
  std::span<T> here;
};

// Empty for the device's own kind of queue.
using QueueFactory = std::function<std::unique_ptr<Queue>()>;

// For LoadFromTorch.
struct Devices {
  static constexpr char kSymbol[] = "kEligoDevices";

  // By LibTorch's name for it.
  absl::StatusOr<std::unique_ptr<Device>> (*open)(const std::string& name, const QueueFactory&);
  decltype(&StepBuiltin) step_builtin;
  decltype(&Ascend) ascend;
};

}  // namespace eligo::device
