#include "tests/worker/backends/simd/allocations.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <new>

namespace {

int64_t allocated_bytes = 0;

}  // namespace

int64_t eligo::simd::AllocatedBytes() { return allocated_bytes; }

void* operator new(size_t size, std::align_val_t alignment) {
  allocated_bytes += size;
  void* block = nullptr;
  const size_t least = std::max(static_cast<size_t>(alignment), alignof(std::max_align_t));
  if (posix_memalign(&block, least, size) != 0) throw std::bad_alloc();
  return block;
}
void* operator new(size_t size) { return operator new(size, std::align_val_t{1}); }

void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}
