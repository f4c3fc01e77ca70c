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

// The columns of a product that one panel gives.
struct PanelProduct {
  const Product& product;
  Index first;

  template <int kVectors>
  void Panel() const {
    ForEachTile<kVectors>(product.rows, *this);
  }

  template <int kRows, int kVectors>
  HWY_NOINLINE void Run(Index row) const {
    const Panels& shape = product.right_shape;
    Tile<kRows, kVectors> tile(product.bias == nullptr ? nullptr : product.bias + first);
    tile.AddProduct(LeftRows<kRows>(product.left, row), product.left.columns,
                    product.right + shape.start(first), 0, shape.rows);

    constexpr int kLast = kVectors - 1;
    const Index tail = shape.width(first) - kLast * kLanes;
    float* const base = product.out + first;
    const Index* const out_rows = product.out_rows + row;
    if (tail == kLanes && !product.accumulate) {
      ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
        float* const out = base + out_rows[i];
        ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) Store(tile.at(i, j), out + j * kLanes);
      }
      return;
    }
    const bool accumulate = product.accumulate;
    ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
      float* const out = base + out_rows[i];
      ELIGO_UNROLLED for (int j = 0; j < kVectors; ++j) {
        StoreOrAdd(tile.at(i, j), out + j * kLanes, j == kLast ? tail : kLanes, accumulate);
      }
    }
  }
};

inline void Multiply(const Product& product) {
  const Panels& shape = product.right_shape;
  for (Index first = 0; first < shape.columns; first += kPanelWidth) {
    WithVectors(shape.stride(first), PanelProduct{product, first});
  }
}

// Dot products, with the vectors along the depth, for kRows rows at a time.
template <int kRows>
HWY_INLINE void MultiplyNarrowRows(const Product& product, Index row) {
  const Panels& shape = product.right_shape;
  const float* rows[kRows];
  ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
    rows[i] = product.left.data + product.left.rows[row + i] + product.left.columns[0];
  }
  for (Index column = 0; column < shape.rows; ++column) {
    Tile<kRows, 1> sums;
    for (Index first = 0; first < shape.columns; first += kPanelWidth) {
      const float* right = product.right + shape.start(first) + column * shape.stride(first);
      const Index end = first + shape.width(first);
      for (Index k = first; k < end; k += kLanes, right += kLanes) {
        const Vector factor = Load(right);
        ELIGO_UNROLLED for (int i = 0; i < kRows; ++i) {
          sums.at(i, 0) = hn::MulAdd(Load(rows[i] + k, end - k), factor, sums.at(i, 0));
        }
      }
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
