#pragma once

#include <cstddef>
#include <span>
#include <string_view>
#include <utility>

namespace eligo {

// Bytes aligned for any vector unit, with value semantics. Copies share their bytes until one is
// written, so a snapshot, a message or a checkpoint takes a buffer at no cost.
//
// Copies may be used from different threads; one object may not. A span from Mutable() must not be
// written through after the buffer has been copied.
class Buffer {
 public:
  Buffer() = default;
  static Buffer Uninitialized(size_t bytes);
  static Buffer Zeros(size_t bytes);
  static Buffer CopyOf(std::string_view bytes);

  // Takes over an aligned block of `kHeaderBytes + bytes`, which `release` gets back in the end.
  static constexpr size_t kHeaderBytes = 64;
  static Buffer Adopt(void* block, size_t bytes, void (*release)(void* block));

  Buffer(const Buffer& other);
  Buffer(Buffer&& other) noexcept
      : data_(std::exchange(other.data_, nullptr)), size_(std::exchange(other.size_, 0)) {}
  Buffer& operator=(Buffer other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    return *this;
  }
  ~Buffer();

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view bytes() const { return {data_, size_}; }

  template <typename T>
  std::span<const T> As() const {
    return {reinterpret_cast<const T*>(data_), size_ / sizeof(T)};
  }
  template <typename T>
  std::span<T> Mutable() {
    Unshare();
    return {reinterpret_cast<T*>(data_), size_ / sizeof(T)};
  }

  friend bool operator==(const Buffer& a, const Buffer& b) { return a.bytes() == b.bytes(); }

 private:
  void Unshare();

  char* data_ = nullptr;  // The count of owners lies in the cache line before it.
  size_t size_ = 0;
};

}  // namespace eligo
