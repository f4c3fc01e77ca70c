// For plain loops that must be fast and give the same bits on every CPU. IEEE 754 fixes the
// result of each operation, and the build neither fuses nor reorders them, so only the speed
// differs between a function's clones.
#pragma once

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

// ThreadSanitizer is not yet running when the loader picks a clone, and clang clones no templates.
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__) && !defined(__clang__)
#define ELIGO_VECTORIZED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define ELIGO_VECTORIZED
#endif

namespace eligo {

// While it lives, this thread takes subnormal numbers for zero. Traces and moments decay into that
// range, where each operation would cost a hundred cycles.
class FlushSubnormals {
 public:
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
#ifdef __x86_64__
  FlushSubnormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | kFlushResults | kFlushInputs); }
  ~FlushSubnormals() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned kFlushResults = 0x8000;
  static constexpr unsigned kFlushInputs = 0x0040;
  unsigned saved_;
#else
  FlushSubnormals() {}
#endif
};

}  // namespace eligo
