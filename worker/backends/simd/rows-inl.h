// Kernels that run along rows: per-feature convolutions, sums and copies.
#if defined(ELIGO_SIMD_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_ROWS_INL_H_
#undef ELIGO_SIMD_ROWS_INL_H_
#else
#define ELIGO_SIMD_ROWS_INL_H_
#endif

#include <algorithm>

#include "worker/backends/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

inline void Correlate(const Correlation& correlation) {
  const Correlation c = correlation;
  for (Index i = 0; i < c.rows; ++i) {
    for (Index j = 0; j < c.columns; j += kLanes) {
      const Index count = c.columns - j;
      const float* const a = c.a + i * c.a_stride + j;
      Vector sum = c.bias == nullptr ? Zero() : Load(c.bias + j, count);
      for (Index k = 0; k < c.depth; ++k) {
        sum = hn::MulAdd(Load(a + k * c.a_step, count), Load(c.b + k * c.b_step + j, count), sum);
      }
      StoreOrAdd(sum, c.out.data + i * c.out.stride + j, count, c.accumulate);
    }
  }
}

inline void SumRows(Index rows, Index columns, In in, float* out) {
  for (Index j = 0; j < columns; j += kLanes) {
    const Index count = columns - j;
    const float* const from = in.data + j;
    Vector even = rows % 2 == 0 ? Zero() : Load(from + (rows - 1) * in.stride, count);
    Vector odd = Zero();
    for (Index i = 0; i + 1 < rows; i += 2) {
      even = hn::Add(even, Load(from + i * in.stride, count));
      odd = hn::Add(odd, Load(from + (i + 1) * in.stride, count));
    }
    Store(hn::Add(even, odd), out + j, count);
  }
}

// For short rows, whose own loops would cost more than their values: strips of kWidth columns, and
// then of ever fewer.
template <Index kWidth = kPanelWidth>
HWY_INLINE void CopyColumns(Index rows, Index columns, In in, Out out) {
  if (columns >= kWidth) {
    _Pragma("GCC unroll 4") for (Index i = 0; i < rows; ++i) {
      ELIGO_UNROLLED for (Index j = 0; j < kWidth; j += kLanes) {
        constexpr hn::CappedTag<float, std::min(kWidth, kLanes)> kPart;
        hn::StoreU(hn::LoadU(kPart, in.data + i * in.stride + j), kPart,
                   out.data + i * out.stride + j);
      }
    }
    in.data += kWidth;
    out.data += kWidth;
    columns -= kWidth;
  }
  if constexpr (kWidth > 1) CopyColumns<kWidth / 2>(rows, columns, in, out);
}

inline void CopyRows(Index rows, Index columns, In in, const float* factors, Out out,
                     bool accumulate) {
  if (columns <= kPanelWidth && factors == nullptr && !accumulate) {
    return CopyColumns(rows, columns, in, out);
  }
  for (Index i = 0; i < rows; ++i) {
    const float* const from = in.data + i * in.stride;
    float* const to = out.data + i * out.stride;
    const Vector factor = Splat(factors == nullptr ? 1 : factors[i]);
    for (Index j = 0; j < columns; j += kLanes) {
      StoreOrAdd(hn::Mul(factor, Load(from + j, columns - j)), to + j, columns - j, accumulate);
    }
  }
}

template <bool kOrdered, typename Float>
HWY_INLINE Float* RowOf(const Rows<Float>& rows, Index i) {
  return rows.data + (kOrdered && rows.order != nullptr ? rows.order[i] : i) * rows.stride;
}

// A perfect shuffle of a square block's halves, done log2(kLanes) times, transposes it.
HWY_INLINE void TransposeSquare(Vector (&block)[kLanes]) {
  Vector next[kLanes];
#if HWY_TARGET == HWY_AVX2
  // Here only shuffles within half a vector are cheap. So each quarter is transposed by itself, and
  // then two of them change places.
  ELIGO_UNROLLED for (int round = 0; round < 2; ++round) {
    ELIGO_UNROLLED for (const int k : {0, 1, 4, 5}) {
      next[k + k % 4] = hn::InterleaveLower(Tag(), block[k], block[k + 2]);
      next[k + k % 4 + 1] = hn::InterleaveUpper(Tag(), block[k], block[k + 2]);
    }
    ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) block[k] = next[k];
  }
  ELIGO_UNROLLED for (Index k = 0; k < 4; ++k) {
    block[k] = hn::ConcatLowerLower(Tag(), next[k + 4], next[k]);
    block[k + 4] = hn::ConcatUpperUpper(Tag(), next[k + 4], next[k]);
  }
#else
  ELIGO_UNROLLED for (Index done = 1; done < kLanes; done *= 2) {
    ELIGO_UNROLLED for (Index k = 0; k < kLanes / 2; ++k) {
      next[2 * k] = hn::InterleaveWholeLower(Tag(), block[k], block[k + kLanes / 2]);
      next[2 * k + 1] = hn::InterleaveWholeUpper(Tag(), block[k], block[k + kLanes / 2]);
    }
    ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) block[k] = next[k];
  }
#endif
}

// Blocks at the edges overlap their neighbours. A matrix that is too thin for one goes value by
// value.
template <bool kOrdered>
HWY_INLINE void TransposeRows(Index rows, Index columns, In in, Out out) {
  if (rows < kLanes || columns < kLanes) {
    for (Index j = 0; j < columns; ++j) {
      float* const to = RowOf<kOrdered>(out, j);
      _Pragma("GCC unroll 4") for (Index i = 0; i < rows; ++i) to[i] = RowOf<kOrdered>(in, i)[j];
    }
    return;
  }
  for (Index row = 0; row < rows; row += kLanes) {
    const Index i = std::min(row, rows - kLanes);
    for (Index column = 0; column < columns; column += kLanes) {
      const Index j = std::min(column, columns - kLanes);
      Vector block[kLanes];
      ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) {
        block[k] = Load(RowOf<kOrdered>(in, i + k) + j);
      }
      TransposeSquare(block);
      ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) {
        Store(block[k], RowOf<kOrdered>(out, j + k) + i);
      }
    }
  }
}

inline void Transpose(Index rows, Index columns, In in, Out out) {
  in.order == nullptr&& out.order == nullptr ? TransposeRows<false>(rows, columns, in, out)
                                             : TransposeRows<true>(rows, columns, in, out);
}

// Short runs are summed in float32, and the runs in float64.
inline double SquareSum(const float* values, Index size) {
  constexpr Index kRun = 16 * kLanes;
  double total = 0;
  for (Index begin = 0; begin < size; begin += kRun) {
    Vector sum = Zero();
    for (Index j = begin; j < std::min(size, begin + kRun); j += kLanes) {
      const Vector value = Load(values + j);
      sum = hn::MulAdd(value, value, sum);
    }
    total += SumLanes(sum);
  }
  return total;
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
