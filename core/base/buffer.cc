#include "core/base/buffer.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <memory>
#include <new>

namespace eligo {
namespace {

static_assert(std::endian::native == std::endian::little, "files and messages hold raw buffers");

constexpr std::align_val_t kAlignment{Buffer::kHeaderBytes};

struct Header {
  std::atomic<int> owners;
  void (*release)(void* block);
};

Header& HeaderOf(char* data) {
  return *std::launder(reinterpret_cast<Header*>(data - Buffer::kHeaderBytes));
}

std::atomic<int>& Owners(char* data) { return HeaderOf(data).owners; }

// A large block comes fresh from the system, and faulting it in page by page costs more than
// filling it.
void AskForHugePages(void* block, size_t bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  if (std::align(kHugePage, kHugePage, block, bytes) == nullptr) return;
  madvise(block, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
}

}  // namespace

Buffer Buffer::Uninitialized(size_t bytes) {
  if (bytes == 0) return {};
  void* block = ::operator new(kHeaderBytes + bytes, kAlignment);
  AskForHugePages(block, bytes);
  return Adopt(block, bytes, [](void* old) { ::operator delete(old, kAlignment); });
}

Buffer Buffer::Adopt(void* block, size_t bytes, void (*release)(void* block)) {
  new (block) Header{1, release};
  Buffer buffer;
  buffer.data_ = static_cast<char*>(block) + kHeaderBytes;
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
    HeaderOf(data_).release(data_ - kHeaderBytes);
  }
}

void Buffer::Unshare() {
  if (data_ != nullptr && Owners(data_).load(std::memory_order_acquire) > 1)
    *this = CopyOf(bytes());
}

}  // namespace eligo
