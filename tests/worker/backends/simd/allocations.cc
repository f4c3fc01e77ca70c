#include "tests/worker/backends/simd/allocations.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

int64_t allocated_bytes = 0;

void* Allocate(size_t size, size_t alignment) {
  allocated_bytes += size;
  void* block = nullptr;
  const int error = posix_memalign(&block, std::max(alignment, alignof(std::max_align_t)), size);
  return error == 0 ? block : nullptr;
}

}  // namespace

int64_t eligo::simd::AllocatedBytes() { return allocated_bytes; }

void* operator new(size_t size, std::align_val_t alignment) {
  void* const block = Allocate(size, static_cast<size_t>(alignment));
  if (block == nullptr) throw std::bad_alloc();
  return block;
}
void* operator new(size_t size) { return operator new(size, std::align_val_t{1}); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return Allocate(size, 1);
}

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
