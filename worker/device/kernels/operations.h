// What a device supplies to the code that computes on it. That code is compiled as CUDA in a build
// for GPUs, so this folder is free of LibTorch, Protobuf and Abseil.
//
// Every pointer in this folder is to the device's memory. A call only queues its work, and may
// throw. The work may be recorded once and replayed, with the arguments that it had then, so
// whatever changes between two calls must be read from memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>

namespace eligo::device {

class Operations {
 public:
  virtual ~Operations() = default;

  // Zeros, which stay where they are for as long as the device lives.
  template <typename T>
  T* Allocate(int64_t count) {
    return static_cast<T*>(AllocateBytes(count * sizeof(T)));
  }

  // Room that the next caller may overwrite. It allocates only for a count above all earlier ones.
  double* Scratch(int64_t count) {
    if (count > scratch_count_) scratch_ = Allocate<double>(scratch_count_ = count);
    return scratch_;
  }

  // The kernel gets its CUDA stream or, if it is to run as a loop, null. See ForEach.
  virtual void Launch(std::function<void(void* cuda_stream)> kernel) = 0;

 private:
  virtual void* AllocateBytes(int64_t bytes) = 0;

  double* scratch_ = nullptr;
  int64_t scratch_count_ = 0;
};

// A model on a device, as eligo::Network is one on the CPU. Values have the model's type. Its batch
// is [sequences, steps, ...], and `states` are ignored unless the model is recurrent.
class Network {
 public:
  struct ByHead {
    const void* actor;
    const void* critic;
  };

  virtual ~Network() = default;

  virtual void SetParameters(const void* parameters) = 0;

  // Of `count` observations, each with its state. Act moves the states on.
  virtual void Act(int64_t count, const void* inputs, void* states, void* policy) = 0;
  virtual void Values(int64_t count, const void* inputs, const void* states, void* values) = 0;

  // Begins a pass over the batch. `ended` is set at each step that no state outlasts.
  virtual void Unroll(const void* inputs, const void* first_states, const bool* ended) = 0;
  // Copies out those results of the pass that are not null.
  virtual void Read(void* policy, void* values, void* later_states) = 0;

  // Either of these ends the pass, within the same recording, and overwrites `gradient`. The second
  // is Traces::Learn.
  virtual void Backward(ByHead output_gradients, void* gradient) = 0;
  virtual void Learn(ByHead output_gradients, ByHead gradient_coefficients,
                     ByHead carry_coefficients, void* gradient) = 0;

  // As those of Traces. The spans are the host's, and must last until it has waited.
  virtual void SquareSumOfTraces(double* sum) = 0;
  virtual void SaveTraces(std::span<std::byte> traces) = 0;
  virtual void RestoreTraces(std::span<const std::byte> traces) = 0;
};

}  // namespace eligo::device
