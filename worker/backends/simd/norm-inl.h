// Layer norms. Each sum waits for the one before, so several rows are worked on side by side.
#if defined(ELIGO_SIMD_NORM_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_NORM_INL_H_
#undef ELIGO_SIMD_NORM_INL_H_
#else
#define ELIGO_SIMD_NORM_INL_H_
#endif

#include <cmath>

#include "worker/backends/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// Maps one group in each of kRows rows to mean 0 and variance 1. kWhole: it is whole vectors.
template <int kRows, bool kWhole>
class Standardizer {
 public:
  HWY_INLINE Standardizer(const Normalization& norm, In in) : in_(in), size_(norm.size) {
    Tile<kRows, 1> sums;
    for (Index j = 0; j < size_; j += kLanes) {
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        sums.at(i, 0) = hn::Add(sums.at(i, 0), Read(in_, i, j));
      }
    }
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) means_[i] = Mean(sums.at(i, 0));
    Tile<kRows, 1> squares;
    for (Index j = 0; j < size_; j += kLanes) {
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Vector centered = Centered(i, j);
        squares.at(i, 0) = hn::MulAdd(centered, centered, squares.at(i, 0));
      }
    }
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
      factors_[i] = 1 / std::sqrt(Mean(squares.at(i, 0)) + norm.epsilon);
    }
  }

  // How many values the group has from index j on, as far as a vector's load or store cares.
  HWY_INLINE Index Left(Index j) const { return kWhole ? kLanes : size_ - j; }
  HWY_INLINE Vector Read(In rows, int i, Index j) const {
    return Load(rows.data + i * rows.stride + j, Left(j));
  }
  HWY_INLINE float Mean(Vector sums) const { return SumLanes(sums) / size_; }

  // Of row i from index j on, with zeros past the group's end.
  HWY_INLINE Vector At(int i, Index j) const { return hn::Mul(Centered(i, j), factor(i)); }
  HWY_INLINE Vector factor(int i) const { return Splat(factors_[i]); }

 private:
  HWY_INLINE Vector Centered(int i, Index j) const {
    const Vector centered = hn::Sub(Read(in_, i, j), Splat(means_[i]));
    if (Left(j) >= kLanes) return centered;
    return hn::IfThenElseZero(hn::FirstN(Tag(), Left(j)), centered);
  }

  In in_;
  Index size_;
  float means_[kRows];
  float factors_[kRows];
};

template <typename Float>
HWY_INLINE Rows<Float> From(Rows<Float> rows, Index row, Index column) {
  return {rows.data == nullptr ? nullptr : rows.data + row * rows.stride + column, rows.stride};
}

// Covers the rows with calls of work.Run<kRows, kWhole>(first row, group's first column).
template <typename Work>
HWY_INLINE void ForEachGroup(const Normalization& norm, Index rows, const Work& work) {
  for (Index first = 0; first < norm.groups * norm.size; first += norm.size) {
    Index row = 0;
    for (; row + 4 <= rows; row += 4) {
      norm.size % kLanes == 0 ? work.template Run<4, true>(row, first)
                              : work.template Run<4, false>(row, first);
    }
    for (; row < rows; ++row) work.template Run<1, false>(row, first);
  }
}

struct NormForward {
  Normalization norm;
  In in;
  Out out;

  template <int kRows, bool kWhole>
  HWY_NOINLINE void Run(Index row, Index first) const {
    const Normalization own = norm;  // A vector store may alias anything but a copy.
    const Standardizer<kRows, kWhole> standard(own, From(in, row, first));
    const Out to = From(out, row, first);
    for (Index j = 0; j < own.size; j += kLanes) {
      const Index left = standard.Left(j);
      Vector values[kRows];
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) values[i] = standard.At(i, j);
      if (own.scale != nullptr) {
        const Vector scale = Load(own.scale + j, left);
        const Vector shift = Load(own.shift + j, left);
        ELIGO_UNROLLED for (Vector& value : values) value = hn::MulAdd(value, scale, shift);
      }
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        Store(values[i], to.data + i * to.stride + j, left);
      }
    }
  }
};

inline void Normalize(const Normalization& norm, Index rows, In in, Out out) {
  ForEachGroup(norm, rows, NormForward{norm, in, out});
}

// With z the standardised input and g the scaled error: factor·(g − mean(g) − z·mean(g·z)).
struct NormBackward {
  Normalization norm;
  In in;
  In error;
  Out in_error;
  bool accumulate;
  Out scale_gradient;

  template <int kRows, bool kWhole>
  HWY_NOINLINE void Run(Index row, Index first) const {
    const Normalization own = norm;
    const Standardizer<kRows, kWhole> standard(own, From(in, row, first));
    const In errors = From(error, row, first);
    const Out terms = From(scale_gradient, row, 0);
    Tile<kRows, 2> sums;  // Of g and g·z, and then their means.
    for (Index j = 0; j < own.size; j += kLanes) {
      const Index left = standard.Left(j);
      const Vector scale = own.scale == nullptr ? Splat(1) : Load(own.scale + j, left);
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Vector z = standard.At(i, j);
        const Vector given = standard.Read(errors, i, j);
        const Vector g = hn::Mul(given, scale);
        sums.at(i, 0) = hn::Add(sums.at(i, 0), g);
        sums.at(i, 1) = hn::MulAdd(g, z, sums.at(i, 1));
        if (terms.data == nullptr) continue;
        StoreOrAdd(hn::Mul(given, z), terms.data + i * terms.stride + j, left, first > 0);
      }
    }
    const Out to = From(in_error, row, first);
    if (to.data == nullptr) return;
    ELIGO_UNROLLED for (int k = 0; k < 2 * kRows; ++k) {
      sums.at(k / 2, k % 2) = Splat(standard.Mean(sums.at(k / 2, k % 2)));
    }
    const bool adds = accumulate;
    for (Index j = 0; j < own.size; j += kLanes) {
      const Index left = standard.Left(j);
      const Vector scale = own.scale == nullptr ? Splat(1) : Load(own.scale + j, left);
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Vector centered = hn::Sub(hn::Mul(standard.Read(errors, i, j), scale), sums.at(i, 0));
        const Vector value = hn::NegMulAdd(standard.At(i, j), sums.at(i, 1), centered);
        StoreOrAdd(hn::Mul(value, standard.factor(i)), to.data + i * to.stride + j, left, adds);
      }
    }
  }
};

inline void NormalizeBackward(const Normalization& norm, Index rows, In in, In error, Out in_error,
                              bool accumulate, Out scale_gradient) {
  ForEachGroup(norm, rows, NormBackward{norm, in, error, in_error, accumulate, scale_gradient});
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
