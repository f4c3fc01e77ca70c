#include "core/base/buffer.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <new>

namespace eligo {
namespace {

static_assert(std::endian::native == std::endian::little, "files and messages hold raw buffers");

constexpr size_t kAlignment = 64;

std::atomic<int>& Owners(char* data) {
  return *std::launder(reinterpret_cast<std::atomic<int>*>(data - kAlignment));
}

}  // namespace

Buffer Buffer::Uninitialized(size_t bytes) {
  Buffer buffer;
  if (bytes == 0) return buffer;
  void* block = ::operator new(kAlignment + bytes, std::align_val_t{kAlignment});
  new (block) std::atomic<int>(1);
  buffer.data_ = static_cast<char*>(block) + kAlignment;
  buffer.size_ = bytes;
  return buffer;
}

Buffer Buffer::Zeros(size_t bytes) {
  Buffer buffer = Uninitialized(bytes);
  std::fill_n(buffer.data_, bytes, 0);
  return buffer;
}

Buffer Buffer::CopyOf(std::string_view bytes) {
  Buffer buffer = Uninitialized(bytes.size());
  std::ranges::copy(bytes, buffer.data_);
  return buffer;
}

Buffer::Buffer(const Buffer& other) : data_(other.data_), size_(other.size_) {
  if (data_ != nullptr) Owners(data_).fetch_add(1, std::memory_order_relaxed);
}

Buffer::~Buffer() {
  if (data_ != nullptr && Owners(data_).fetch_sub(1, std::memory_order_acq_rel) == 1) {
    ::operator delete(data_ - kAlignment, std::align_val_t{kAlignment});
  }
}

void Buffer::Unshare() {
  if (data_ != nullptr && Owners(data_).load(std::memory_order_acquire) > 1)
    *this = CopyOf(bytes());
}

}  // namespace eligo
