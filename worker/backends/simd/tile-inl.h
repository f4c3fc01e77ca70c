// The register tile that every matrix product is made of.
#if defined(ELIGO_SIMD_TILE_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_TILE_INL_H_
#undef ELIGO_SIMD_TILE_INL_H_
#else
#define ELIGO_SIMD_TILE_INL_H_
#endif

#include <algorithm>

#include "hwy/cache_control.h"
#include "worker/backends/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// A full tile is 6 × 4 vectors with 32 registers, and 6 × 2 with 16. A narrower one has 8 rows, the
// fewest sums that keep two multiply-add units busy.
inline constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
inline constexpr Index kPanelWidth = kPanelVectors * kLanes;
constexpr int TileRows(int vectors) { return vectors == kPanelVectors ? 6 : 8; }

// Where the block of panels that begins at column `first` ends, for a right operand of this depth.
// Each tile of rows passes over a whole block, which takes at most half of a small L1 cache unless
// it is one panel. A last panel that is not full is a block of its own.
inline Index BlockEnd(Index first, Index columns, Index depth) {
  constexpr Index kBlockFloats = 4096;
  const Index panels = std::min(kBlockFloats / depth, columns - first) / kPanelWidth;
  return std::min(columns, first + std::max<Index>(panels, 1) * kPanelWidth);
}

// Memory to fetch during a product, a little at each step, so that it never holds the product up.
struct Prefetch {
  const float* next;
  Index step;

  HWY_INLINE void Step() {
    hwy::Prefetch(next);
    Skip();
  }
  HWY_INLINE void Skip() { next += step; }
};
struct NoPrefetch {
  void Step() {}
  void Skip() {}
};

// The rows of a left operand that one tile takes.
template <int kRows>
struct LeftRows {
  HWY_INLINE LeftRows(const Scattered& left, Index first) {
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) rows[i] = left.data + left.rows[first + i];
  }

  const float* rows[kRows];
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

  // this += left[:, begin:end]·right[begin:end, :], where `right` is one panel unless it has a
  // stride.
  template <typename Fetch = NoPrefetch>
  HWY_INLINE void AddProduct(const LeftRows<kRows>& left, const Index* columns, const float* right,
                             Index begin, Index end, Fetch prefetch = {}, Index stride = kWidth) {
    const Index* column = columns + begin;
    const Index* const last = columns + end;
    right += begin * stride;
    // A small tile takes two steps a turn, or the loop's own instructions would be the limit.
    if constexpr (kRows * kVectors <= 12 && kRows > 2) {
      if ((end - begin) % 2 != 0) {
        AddOuter(left, *column++, right);
        right += stride;
      }
      for (; column != last; column += 2, right += 2 * stride) {
        prefetch.Step();
        prefetch.Skip();
        AddOuter(left, column[0], right);
        AddOuter(left, column[1], right + stride);
      }
    } else {
      for (; column != last; ++column, right += stride) {
        prefetch.Step();
        AddOuter(left, *column, right);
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
  HWY_INLINE void AddOuter(const LeftRows<kRows>& left, Index column, const float* right) {
    Vector factors[kVectors];
    ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) factors[j] = Load(right + j * kLanes);
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
      const Vector value = Splat(left.rows[i][column]);
      ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        at(i, j) = hn::MulAdd(value, factors[j], at(i, j));
      }
    }
  }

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
