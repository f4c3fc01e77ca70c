#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/zeros.h>

#include <span>
#include <vector>

namespace eligo::torch_backend {

// Memory that stays where it is for as long as this lives, so that a recorded graph can point to
// it: on one device, and pinned for copies to and from there. It starts as zeros.
class Arena {
 public:
  explicit Arena(at::Device device) : device_(device.is_cpu() ? at::kCPU : device) {}

  template <typename T>
  T* OnDevice(int64_t count) {
    return Allocate<T>(count, at::TensorOptions(device_));
  }

  template <typename T>
  T* CopyOf(std::span<const T> values) {
    T* copy = OnDevice<T>(values.size());
    Upload(values, copy, /*pinned=*/false);
    return copy;
  }

  template <typename T>
  std::span<T> Pinned(size_t count) {
    return {Allocate<T>(count, at::TensorOptions().pinned_memory(device_.is_cuda())), count};
  }

  template <typename T>
  at::Tensor View(const T* memory, at::IntArrayRef shape) const {
    // Naming the target spares LibTorch from asking CUDA where the memory is.
    return at::for_blob(const_cast<T*>(memory), shape)
        .options(at::TensorOptions(c10::CppTypeToScalarType<T>::value).device(device_))
        .target_device(device_)
        .make_tensor();
  }

  // With `pinned` memory, a copy is only queued.
  template <typename T>
  void Upload(std::span<T> from, const void* to, bool pinned = true) const {
    if (!from.empty()) Bytes(to, from.size_bytes()).copy_(OnHost(std::as_bytes(from)), pinned);
  }
  template <typename T>
  void Download(const void* from, std::span<T> to, bool pinned = true) const {
    if (!to.empty()) OnHost(std::as_bytes(to)).copy_(Bytes(from, to.size_bytes()), pinned);
  }

  template <typename T>
  static at::Tensor OnHost(std::span<T> values) {
    using Element = std::conditional_t<sizeof(T) == 1, uint8_t, std::remove_const_t<T>>;
    return at::from_blob(const_cast<std::remove_const_t<T>*>(values.data()), {std::ssize(values)},
                         c10::CppTypeToScalarType<Element>::value);
  }

 private:
  template <typename T>
  T* Allocate(int64_t count, const at::TensorOptions& options) {
    const int64_t bytes = count * sizeof(T);
    return static_cast<T*>(
        blocks_.emplace_back(at::zeros({bytes}, options.dtype(at::kByte))).data_ptr());
  }

  at::Tensor Bytes(const void* memory, int64_t count) const {
    return View(static_cast<const uint8_t*>(memory), {count});
  }

  const at::Device device_;
  std::vector<at::Tensor> blocks_;
};

}  // namespace eligo::torch_backend
