#include "worker/backends/simd/kernels.h"

#include <algorithm>
#include <array>
#include <cmath>

// Left out: targets that add nothing for float32, and those whose vectors cannot form arrays.
#define HWY_DISABLED_TARGETS                                                         \
  (HWY_AVX10_2 | HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | \
   HWY_NEON_BF16 | HWY_ALL_SVE | HWY_RVV)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "worker/backends/simd/kernels.cc"
#include "hwy/foreach_target.h"
// These follow foreach_target.h, which reads this file again for each target.
#include "hwy/highway.h"
#include "worker/backends/simd/activations-inl.h"
#include "worker/backends/simd/attention-inl.h"
#include "worker/backends/simd/min_gru-inl.h"
#include "worker/backends/simd/mixing-inl.h"
#include "worker/backends/simd/norm-inl.h"
#include "worker/backends/simd/products-inl.h"
#include "worker/backends/simd/rows-inl.h"
#include "worker/backends/simd/traces-inl.h"

namespace eligo::simd::HWY_NAMESPACE {

const Kernels* Table() {
  static const Kernels kernels = {
      .name = HWY_TARGET == HWY_AVX3 ? "AVX-512" : hwy::TargetName(HWY_TARGET),
      .lanes = kLanes,
      .panel_width = kPanelWidth,
      .multiply = Multiply,
      .multiply_narrow = MultiplyNarrow,
      .add_outer_products = AddOuterProducts,
      .add_vectors = AddVectors,
      .activate = Activate,
      .activate_backward = ActivateBackward,
      .multiply_small = MultiplySmall,
      .softmax = Softmax,
      .softmax_backward = SoftmaxBackward,
      .add_runs = AddRuns,
      .max_runs = MaxRuns,
      .max_runs_backward = MaxRunsBackward,
      .multiply_values = MultiplyValues,
      .select = Select,
      .normalize = Normalize,
      .normalize_backward = NormalizeBackward,
      .remember = Remember,
      .remember_backward = RememberBackward,
      .scale_columns = ScaleColumns,
      .correlate = Correlate,
      .sum_rows = SumRows,
      .copy_rows = CopyRows,
      .transpose = Transpose,
      .square_sum = SquareSum,
  };
  return &kernels;
}

}  // namespace eligo::simd::HWY_NAMESPACE

#if HWY_ONCE
namespace eligo::simd {

HWY_EXPORT(Table);

const Kernels& BestKernels() { return *HWY_DYNAMIC_DISPATCH(Table)(); }

}  // namespace eligo::simd
#endif
