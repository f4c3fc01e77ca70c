// Kernels that run along rows: layer norms, per-feature convolutions, sums and copies.
#if defined(ELIGO_SIMD_ROWS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_ROWS_INL_H_
#undef ELIGO_SIMD_ROWS_INL_H_
#else
#define ELIGO_SIMD_ROWS_INL_H_
#endif

#include <algorithm>
#include <cmath>

#include "worker/backends/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// Maps the values of one group to mean 0 and variance 1.
class Standardizer {
 public:
  HWY_INLINE Standardizer(const Normalization& norm, const float* values)
      : values_(values), size_(norm.size) {
    Vector sum = Zero();
    for (Index j = 0; j < size_; j += kLanes) sum = hn::Add(sum, Load(values + j, size_ - j));
    mean_ = SumLanes(sum) / size_;
    Vector squares = Zero();
    for (Index j = 0; j < size_; j += kLanes) {
      const Vector centered = Centered(j);
      squares = hn::MulAdd(centered, centered, squares);
    }
    factor_ = 1 / std::sqrt(SumLanes(squares) / size_ + norm.epsilon);
  }

  // From index j on, with zeros past the group's end.
  HWY_INLINE Vector At(Index j) const { return hn::Mul(Centered(j), Splat(factor_)); }
  HWY_INLINE float factor() const { return factor_; }

 private:
  HWY_INLINE Vector Centered(Index j) const {
    const Vector centered = hn::Sub(Load(values_ + j, size_ - j), Splat(mean_));
    if (size_ - j >= kLanes) return centered;
    return hn::IfThenElseZero(hn::FirstN(Tag(), size_ - j), centered);
  }

  const float* values_;
  Index size_;
  float mean_;
  float factor_;
};

inline void Normalize(const Normalization& norm, const float* in, float* out) {
  const Index size = norm.size;
  for (Index group = 0; group < norm.groups; ++group, in += size, out += size) {
    const Standardizer standard(norm, in);
    for (Index j = 0; j < size; j += kLanes) {
      Vector value = standard.At(j);
      if (norm.scale != nullptr) {
        value = hn::MulAdd(value, Load(norm.scale + j, size - j), Load(norm.shift + j, size - j));
      }
      Store(value, out + j, size - j);
    }
  }
}

HWY_INLINE Vector ScaledError(const Normalization& norm, const float* error, Index j) {
  const Vector value = Load(error + j, norm.size - j);
  return norm.scale == nullptr ? value : hn::Mul(value, Load(norm.scale + j, norm.size - j));
}

// With z the standardised input and g the scaled error: factor·(g − mean(g) − z·mean(g·z)).
inline void NormalizeBackward(const Normalization& norm, const float* in, const float* error,
                              float* in_error, bool accumulate, float* scale_gradient) {
  const Index size = norm.size;
  for (Index group = 0; group < norm.groups; ++group, in += size, error += size) {
    const Standardizer standard(norm, in);
    Vector sum = Zero();
    Vector moment = Zero();
    for (Index j = 0; j < size; j += kLanes) {
      const Vector z = standard.At(j);
      const Vector g = ScaledError(norm, error, j);
      sum = hn::Add(sum, g);
      moment = hn::MulAdd(g, z, moment);
      if (scale_gradient != nullptr) {
        StoreOrAdd(hn::Mul(Load(error + j, size - j), z), scale_gradient + j, size - j, group > 0);
      }
    }
    if (in_error == nullptr) continue;
    const Vector mean = Splat(SumLanes(sum) / size);
    const Vector mean_moment = Splat(SumLanes(moment) / size);
    for (Index j = 0; j < size; j += kLanes) {
      const Vector centered = hn::Sub(ScaledError(norm, error, j), mean);
      const Vector value = hn::NegMulAdd(standard.At(j), mean_moment, centered);
      StoreOrAdd(hn::Mul(value, Splat(standard.factor())), in_error + group * size + j, size - j,
                 accumulate);
    }
  }
}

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

inline void CopyRows(Index rows, Index columns, In in, const float* factors, Out out,
                     bool accumulate) {
  for (Index i = 0; i < rows; ++i) {
    const float* const from = in.data + i * in.stride;
    float* const to = out.data + i * out.stride;
    const Vector factor = Splat(factors == nullptr ? 1 : factors[i]);
    for (Index j = 0; j < columns; j += kLanes) {
      StoreOrAdd(hn::Mul(factor, Load(from + j, columns - j)), to + j, columns - j, accumulate);
    }
  }
}

template <typename Float>
HWY_INLINE Float* RowOf(const Rows<Float>& rows, Index i) {
  return rows.data + (rows.order == nullptr ? i : rows.order[i]) * rows.stride;
}

// A perfect shuffle of a square block's halves, done log2(kLanes) times, transposes it. The block
// begins at (i, j), and has this many rows and columns.
HWY_INLINE void TransposeBlock(Index i, Index j, Index rows, Index columns, In in, Out out) {
  Vector block[kLanes];
  ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) {
    block[k] = k < rows ? Load(RowOf(in, i + k) + j, columns) : Zero();
  }
  ELIGO_UNROLLED for (Index done = 1; done < kLanes; done *= 2) {
    Vector next[kLanes];
    ELIGO_UNROLLED for (Index k = 0; k < kLanes / 2; ++k) {
      next[2 * k] = hn::InterleaveWholeLower(Tag(), block[k], block[k + kLanes / 2]);
      next[2 * k + 1] = hn::InterleaveWholeUpper(Tag(), block[k], block[k + kLanes / 2]);
    }
    ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) block[k] = next[k];
  }
  ELIGO_UNROLLED for (Index k = 0; k < kLanes; ++k) {
    if (k < columns) Store(block[k], RowOf(out, j + k) + i, rows);
  }
}

inline void Transpose(Index rows, Index columns, In in, Out out) {
  for (Index i = 0; i < rows; i += kLanes) {
    for (Index j = 0; j < columns; j += kLanes) {
      if (i + kLanes <= rows && j + kLanes <= columns) {
        TransposeBlock(i, j, kLanes, kLanes, in, out);
      } else {
        TransposeBlock(i, j, rows - i, columns - j, in, out);
      }
    }
  }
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
