// Products of two results, and the softmax.
#if defined(ELIGO_SIMD_ATTENTION_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_ATTENTION_INL_H_
#undef ELIGO_SIMD_ATTENTION_INL_H_
#else
#define ELIGO_SIMD_ATTENTION_INL_H_
#endif

#include <cfloat>

#include "worker/backends/simd/activations-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

template <int kRows>
HWY_INLINE void MultiplySmallRows(const SmallProduct& p, Index row) {
  for (Index j = 0; j < p.columns; j += kLanes) {
    const Index count = p.columns - j;
    const float* left = p.left.data + row * p.left.row_stride;
    const float* right = p.right.data + j;
    Vector sums[kRows];
    ELIGO_UNROLLED for (Vector& sum : sums) sum = Zero();
    for (Index k = 0; k < p.depth; ++k, left += p.left.column_stride, right += p.right.row_stride) {
      const Vector factor = Load(right, count);
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        sums[i] = hn::MulAdd(Splat(left[i * p.left.row_stride]), factor, sums[i]);
      }
    }
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
      StoreOrAdd(sums[i], p.out.data + (row + i) * p.out.row_stride + j, count, p.accumulate);
    }
  }
}

inline void MultiplySmall(const SmallProduct& product) {
  const SmallProduct own = product;  // A vector store may alias anything but a copy.
  Index row = 0;
  for (; row + 8 <= own.rows; row += 8) MultiplySmallRows<8>(own, row);
  for (; row + 2 <= own.rows; row += 2) MultiplySmallRows<2>(own, row);
  if (row < own.rows) MultiplySmallRows<1>(own, row);
}

// Lanes past the end are minus infinity.
HWY_INLINE Vector LoadLogits(const float* from, Index count) {
  return count >= kLanes ? Load(from) : hn::LoadNOr(Splat(-HUGE_VALF), Tag(), from, count);
}

// In three passes over a row, so that the long chains of its groups overlap.
inline void Softmax(Index rows, Index groups, Index size, In in, Out out) {
  const Index width = groups * size;
  for (Index row = 0; row < rows; ++row, in.data += in.stride, out.data += out.stride) {
    for (Index first = 0; first < width; first += size) {
      Vector largest = Splat(-FLT_MAX);
      for (Index j = 0; j < size; j += kLanes) {
        largest = hn::Max(largest, LoadLogits(in.data + first + j, size - j));
      }
      largest = hn::MaxOfLanes(Tag(), largest);
      for (Index j = 0; j < size; j += kLanes) {
        Store(hn::Sub(Load(in.data + first + j, size - j), largest), out.data + first + j,
              size - j);
      }
    }
    ActivateWith(Exp{}, 1, width, {out.data}, out);
    for (float* group = out.data; group < out.data + width; group += size) {
      Vector sum = Zero();
      for (Index j = 0; j < size; j += kLanes) sum = hn::Add(sum, Load(group + j, size - j));
      // It is at least 1, unless all are masked.
      const Vector factor = Splat(1 / std::max(SumLanes(sum), 1.0F));
      for (Index j = 0; j < size; j += kLanes) {
        Store(hn::Mul(Load(group + j, size - j), factor), group + j, size - j);
      }
    }
  }
}

//   y·(error − Σ y·error)
inline void SoftmaxBackward(Index rows, Index groups, Index size, In out, In error, Out in_error,
                            bool accumulate) {
  for (Index row = 0; row < rows; ++row) {
    for (Index first = 0; first < groups * size; first += size) {
      const float* const y = out.data + row * out.stride + first;
      const float* const given = error.data + row * error.stride + first;
      Vector sum = Zero();
      for (Index j = 0; j < size; j += kLanes) {
        sum = hn::MulAdd(Load(y + j, size - j), Load(given + j, size - j), sum);
      }
      sum = hn::SumOfLanes(Tag(), sum);
      for (Index j = 0; j < size; j += kLanes) {
        StoreOrAdd(hn::Mul(Load(y + j, size - j), hn::Sub(Load(given + j, size - j), sum)),
                   in_error.data + row * in_error.stride + first + j, size - j, accumulate);
      }
    }
  }
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
