// The vector type of the target being compiled. Like every -inl.h file, read once per target.
#if defined(ELIGO_SIMD_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_VECTOR_INL_H_
#undef ELIGO_SIMD_VECTOR_INL_H_
#else
#define ELIGO_SIMD_VECTOR_INL_H_
#endif

#include "hwy/highway.h"
#include "worker/backends/simd/kernels.h"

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

// These touch at most `count` floats. Lanes that are not loaded are zero.
HWY_INLINE Vector Load(const float* from, Index count) {
  return count >= kLanes ? Load(from) : hn::LoadN(Tag(), from, count);
}
HWY_INLINE void Store(Vector value, float* to, Index count) {
  if (count >= kLanes) {
    Store(value, to);
  } else {
    hn::StoreN(value, Tag(), to, count);
  }
}
HWY_INLINE void StoreOrAdd(Vector value, float* to, Index count, bool accumulate) {
  Store(accumulate ? hn::Add(value, Load(to, count)) : value, to, count);
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
