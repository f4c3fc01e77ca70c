// The matrix products of the forward and backward passes.
#if defined(ELIGO_SIMD_PRODUCTS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_PRODUCTS_INL_H_
#undef ELIGO_SIMD_PRODUCTS_INL_H_
#else
#define ELIGO_SIMD_PRODUCTS_INL_H_
#endif

#include "worker/backends/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// The columns of a product that one block of panels gives. If it is plain, they are whole vectors
// and are only written.
template <bool kPlain>
struct BlockProduct {
  const Product& product;
  Index first;
  Index end;

  template <int kVectors>
  void Panel() const {
    ForEachTile<kVectors>(product.rows, *this);
  }

  template <int kRows, int kVectors>
  HWY_NOINLINE void Run(Index row) const {
    constexpr Index kWidth = kVectors * kLanes;
    // A vector store may alias anything, so what the loop reads is copied first.
    const LeftRows<kRows> left(product.left, row);
    const Index* const columns = product.left.columns;
    const Index depth = product.right_shape.rows;
    const float* right = product.right + product.right_shape.start(first);
    const float* const bias = product.bias;
    const bool accumulate = !kPlain && product.accumulate;
    float* out[kRows];
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) out[i] = product.out + product.out_rows[row + i];

    for (Index column = first, last = end; column < last; column += kWidth) {
      Tile<kRows, kVectors> tile(bias == nullptr ? nullptr : bias + column);
      tile.AddProduct(left, columns, right, 0, depth);
      right += depth * kWidth;
      const Index tail = kPlain ? kLanes : last - column - (kWidth - kLanes);
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
          StoreOrAdd(tile.at(i, j), out[i] + column + j * kLanes, j + 1 < kVectors ? kLanes : tail,
                     accumulate);
        }
      }
    }
  }
};

inline void Multiply(const Product& product) {
  const Panels& shape = product.right_shape;
  for (Index first = 0, end = 0; first < shape.columns; first = end) {
    // Rows may overlap. They gain their terms a panel at a time, and that order is in the results.
    end = product.accumulate ? first + shape.width(first)
                             : BlockEnd(first, shape.columns, shape.rows);
    if (end % kLanes == 0 && !product.accumulate) {
      WithVectors(shape.stride(first), BlockProduct<true>{product, first, end});
    } else {
      WithVectors(shape.stride(first), BlockProduct<false>{product, first, end});
    }
  }
}

// Takes at most `count` values of each row, from the k-th on.
template <int kRows>
HWY_INLINE void AddDots(const float* const* rows, Index k, Index count, Vector factor,
                        Tile<kRows, 1>& sums) {
  ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
    sums.at(i, 0) = hn::MulAdd(Load(rows[i] + k, count), factor, sums.at(i, 0));
  }
}

// Dot products, with the vectors along the depth, for kRows rows at a time.
template <int kRows>
HWY_INLINE void MultiplyNarrowRows(const Product& product, Index row) {
  const Panels shape = product.right_shape;
  const float* rows[kRows];
  ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
    rows[i] = product.left.data + product.left.rows[row + i] + product.left.columns[0];
  }
  for (Index column = 0; column < shape.rows; ++column) {
    Tile<kRows, 1> sums;
    Index k = 0;
    const float* right = product.right + column * kPanelWidth;
    for (; k + kPanelWidth <= shape.columns; k += kPanelWidth, right += shape.start(kPanelWidth)) {
      ELIGO_UNROLLED for (Index j = 0; j < kPanelWidth; j += kLanes) {
        AddDots(rows, k + j, kLanes, Load(right + j), sums);
      }
    }
    right = product.right + shape.start(k) + column * shape.stride(k);
    for (; k < shape.columns; k += kLanes, right += kLanes) {
      AddDots(rows, k, shape.columns - k, Load(right), sums);
    }
    const float bias = product.bias == nullptr ? 0 : product.bias[column];
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
      product.out[product.out_rows[row + i] + column] = bias + SumLanes(sums.at(i, 0));
    }
  }
}

inline void MultiplyNarrow(const Product& product) {
  Index row = 0;
  for (; row + 8 <= product.rows; row += 8) MultiplyNarrowRows<8>(product, row);
  for (; row < product.rows; ++row) MultiplyNarrowRows<1>(product, row);
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
