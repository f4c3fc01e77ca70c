// The register tile that every matrix product is made of.
#if defined(ELIGO_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_TILE_INL_H_
#undef ELIGO_SIMD_TILE_INL_H_
#else
#define ELIGO_SIMD_TILE_INL_H_
#endif

#include "hwy/cache_control.h"
#include "worker/backends/simd/vector-inl.h"

// A tile stays in registers only if every loop over it is unrolled.
#define ELIGO_UNROLLED _Pragma("GCC unroll 32")

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// A full tile is 6 × 4 vectors with 32 registers, and 6 × 2 with 16. A narrower one has 8 rows, the
// fewest sums that keep two multiply-add units busy.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr Index kPanelWidth = kPanelVectors * kLanes;
constexpr int TileRows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

// Memory to fetch during a product, a little at each step, so that it never holds the product up.
struct Prefetch {
  const float* next = nullptr;
  Index step = 0;
};

template <int kRows, int kVectors>
class Tile {
 public:
  static constexpr Index kWidth = kVectors * kLanes;
  static constexpr Index kSize = kRows * kWidth;

  // Every row starts as `row`, or as zeros if that is null.
  HWY_INLINE explicit Tile(const float* row = nullptr) {
    ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
      const Vector value = row == nullptr ? Zero() : Load(row + j * kLanes);
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) at(i, j) = value;
    }
  }

  HWY_INLINE Vector& at(int row, int vector) { return sums_[row * kVectors + vector]; }

  // this += left[0:kRows, 0:depth]·right, where `right` is one panel.
  template <bool kPrefetch = false>
  HWY_INLINE void AddProduct(const Scattered& left, const float* right, Index depth,
                             Prefetch prefetch = {}) {
    const float* rows[kRows];
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) rows[i] = left.data + left.rows[i];
    const Index* const end = left.columns + depth;
    for (const Index* column = left.columns; column != end; ++column, right += kWidth) {
      if constexpr (kPrefetch) {
        hwy::Prefetch(prefetch.next);
        if constexpr (kSize > 128) hwy::Prefetch(prefetch.next + kSize / 2);
        prefetch.next += prefetch.step;
      }
      const Index offset = *column;
      Vector factors[kVectors];
      ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) factors[j] = Load(right + j * kLanes);
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        const Vector value = Splat(rows[i][offset]);
        ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
          at(i, j) = hn::MulAdd(value, factors[j], at(i, j));
        }
      }
    }
  }

  // The rest take kSize consecutive floats: the tile's place in a panel.

  // this += factor·values
  HWY_INLINE void AddScaled(float factor, const float* values) {
    const Vector scale = Splat(factor);
    ELIGO_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
      sums_[i] = hn::MulAdd(scale, Load(values + i * kLanes), sums_[i]);
    }
  }

  // values ← keep·values + this
  HWY_INLINE void AddTo(float keep, float* values) const {
    const Vector scale = Splat(keep);
    ELIGO_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
      Store(hn::MulAdd(scale, Load(values + i * kLanes), sums_[i]), values + i * kLanes);
    }
  }

 private:
  Vector sums_[kRows * kVectors];
};

// Covers `rows` rows with calls of work.Run<kRows, kVectors>(first row).
template <int kVectors, typename Work>
HWY_INLINE void ForEachTile(Index rows, const Work& work) {
  constexpr int kRows = TileRows(kVectors);
  Index row = 0;
  for (; row + kRows <= rows; row += kRows) work.template Run<kRows, kVectors>(row);
  const Index left = rows - row;
  if ((left & 4) != 0) work.template Run<4, kVectors>(row);
  if ((left & 2) != 0) work.template Run<2, kVectors>(row + (left & 4));
  if ((left & 1) != 0) work.template Run<1, kVectors>(rows - 1);
}

// Calls work.Panel<kVectors>() for a panel of this stride.
template <int kVectors = kPanelVectors, typename Work>
HWY_INLINE void WithVectors(Index stride, const Work& work) {
  if constexpr (kVectors > 1) {
    if (stride < kVectors * kLanes) return WithVectors<kVectors - 1>(stride, work);
  }
  work.template Panel<kVectors>();
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
