// The vector type of the target being compiled. Like every -inl.h file, read once per target.
#if defined(ELIGO_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_VECTOR_INL_H_
#undef ELIGO_SIMD_VECTOR_INL_H_
#else
#define ELIGO_SIMD_VECTOR_INL_H_
#endif

#include "hwy/highway.h"
#include "worker/backends/simd/kernels.h"

// An array of vectors stays in registers only if every loop over it is unrolled.
#define ELIGO_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Tag>;
inline constexpr Index kLanes = hn::MaxLanes(Tag());

HWY_INLINE Vector Zero() { return hn::Zero(Tag()); }
HWY_INLINE Vector Splat(float value) { return hn::Set(Tag(), value); }
HWY_INLINE Vector Load(const float* from) { return hn::LoadU(Tag(), from); }
HWY_INLINE void Store(Vector value, float* to) { hn::StoreU(value, Tag(), to); }
HWY_INLINE float SumLanes(Vector value) { return hn::ReduceSum(Tag(), value); }

// Of a vector with more lanes than that.
template <typename D>
HWY_INLINE void StoreFirst(D tag, hn::Vec<D> value, float* to, Index count) {
  if constexpr (HWY_TARGET != HWY_AVX2) {
    hn::StoreN(value, tag, to, count);
  } else if constexpr (hn::MaxLanes(D()) > 1) {  // AMD's masked store takes dozens of cycles.
    constexpr hn::Half<D> kHalf;
    constexpr Index kSize = hn::MaxLanes(kHalf);
    auto rest = hn::LowerHalf(kHalf, value);
    if ((count & kSize) != 0) {
      hn::StoreU(rest, kHalf, to);
      rest = hn::UpperHalf(kHalf, value);
      to += kSize;
    }
    StoreFirst(kHalf, rest, to, count);
  }
}

// These touch at most `count` floats. Lanes that are not loaded are zero.
HWY_INLINE Vector Load(const float* from, Index count) {
  return count >= kLanes ? Load(from) : hn::LoadN(Tag(), from, count);
}
HWY_INLINE void Store(Vector value, float* to, Index count) {
  if (count >= kLanes) {
    Store(value, to);
  } else {
    StoreFirst(Tag(), value, to, count);
  }
}
HWY_INLINE void StoreOrAdd(Vector value, float* to, Index count, bool accumulate) {
  Store(accumulate ? hn::Add(value, Load(to, count)) : value, to, count);
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
