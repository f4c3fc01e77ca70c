// The scans of `min_gru` (docs/memory.md), with vectors along its units.
#if defined(ELIGO_SIMD_MIN_GRU_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_MIN_GRU_INL_H_
#undef ELIGO_SIMD_MIN_GRU_INL_H_
#else
#define ELIGO_SIMD_MIN_GRU_INL_H_
#endif

#include "hwy/contrib/math/math-inl.h"
#include "worker/backends/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// A sigmoid that keeps its digits near 0, where a unit's time scale is its inverse. The term 0·x
// passes on what is not finite.
HWY_INLINE Vector Gate(Vector x) {
  const Vector odds = hn::Exp(Tag(), hn::Clamp(hn::Neg(x), Splat(-80), Splat(80)));
  return hn::MulAdd(Zero(), x, hn::Div(Splat(1), hn::Add(Splat(1), odds)));
}

inline void Remember(const GatedRows& rows, Out after) {
  const auto [count, size, gates, before, ended] = rows;
  for (Index j = 0; j < size; j += kLanes) {
    const Index left = size - j;
    Vector h = Zero();
    for (Index i = 0; i < count; ++i) {
      float* const row = gates.data + i * gates.stride + j;
      float* const state = before.data + i * before.stride + j;
      if (ended == nullptr || i == 0) {
        h = Load(state);
      } else {
        if (ended[i - 1] != 0) h = Zero();
        Store(h, state);
      }
      const Vector f = Gate(Load(row, left));
      h = hn::MulAdd(f, hn::Sub(Load(row + size, left), h), h);
      Store(f, row, left);
      Store(h, after.data + i * after.stride + j, left);
    }
  }
}

inline void RememberBackward(const GatedRows& rows, In errors, Out gate_errors,
                             float* first_error) {
  const auto [count, size, gates, before, ended] = rows;
  for (Index j = 0; j < size; j += kLanes) {
    const Index left = size - j;
    Vector error = Splat(errors.data == nullptr ? 1 : 0);
    for (Index i = count; i-- > 0;) {
      if (ended[i] != 0) error = Zero();
      if (errors.data != nullptr) {
        error = hn::Add(error, Load(errors.data + i * errors.stride + j, left));
      }
      const float* const row = gates.data + i * gates.stride + j;
      const Vector change =
          hn::Sub(Load(row + size, left), Load(before.data + i * before.stride + j));
      const Vector f = Load(row, left);
      const Vector at_u = hn::Mul(error, f);
      float* const to = gate_errors.data + i * gate_errors.stride + j;
      Store(hn::Mul(hn::NegMulAdd(at_u, f, at_u), change), to, left);
      Store(at_u, to + size, left);
      error = hn::Sub(error, at_u);
    }
    Store(error, first_error + j, left);
    Store(error, first_error + size + j, left);
  }
}

inline void ScaleColumns(const Panels& shape, const float* factors, const float* in, float* out,
                         bool accumulate) {
  for (Index first = 0; first < shape.columns; first += shape.panel_width) {
    const Index stride = shape.stride(first);
    const Index end = shape.start(first) + shape.rows * stride;
    for (Index j = 0; j < stride; j += kLanes) {
      const Vector factor = Load(factors + first + j);
      for (Index at = shape.start(first) + j; at < end; at += stride) {
        Store(hn::MulAdd(factor, Load(in + at), accumulate ? Load(out + at) : Zero()), out + at);
      }
    }
  }
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
