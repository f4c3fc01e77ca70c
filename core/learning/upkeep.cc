#include "core/learning/upkeep.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <span>

#include "core/base/vectorize.h"

namespace eligo {
namespace {

template <typename Real>
ELIGO_VECTORIZED void ScaleRowsToLengthOne(Real* matrix, size_t rows, size_t columns) {
  constexpr size_t kSums = 16;  // Side by side, in an order that does not depend on the CPU.
  for (Real* row = matrix; row < matrix + rows * columns; row += columns) {
    std::array<Real, kSums> sums = {};
    size_t i = 0;
    for (; i + kSums <= columns; i += kSums) {
      for (size_t k = 0; k < kSums; ++k) sums[k] += row[i + k] * row[i + k];
    }
    for (; i < columns; ++i) sums[0] += row[i] * row[i];
    const Real square = std::accumulate(sums.begin(), sums.end(), Real{0});
    const Real factor = square > 0 ? 1 / std::sqrt(square) : 1;
    for (i = 0; i < columns; ++i) row[i] *= factor;
  }
}

template <typename Real>
ELIGO_VECTORIZED void MoveToward(std::span<const Real> source, Real rate, Real* __restrict target) {
  for (size_t i = 0; i < source.size(); ++i) target[i] += rate * (source[i] - target[i]);
}

}  // namespace

std::vector<bool> RestingEntries(const v1::Upkeep& upkeep, const Manifest& parameters,
                                 bool actor_learns) {
  if (actor_learns && upkeep.statistics().empty()) return {};
  std::vector<bool> resting(parameters.entries());
  for (int entry = 0; entry < parameters.entries(); ++entry) {
    resting[entry] = !actor_learns && !parameters[entry].critic_only;
  }
  for (const int entry : upkeep.statistics()) resting[entry] = true;
  return resting;
}

void KeepUp(const v1::Upkeep& upkeep, const TensorList& gradient, int64_t samples,
            TensorList& parameters) {
  const FlushSubnormals flush;
  WithReal(parameters.manifest().type(), [&]<typename Real>(Real) {
    for (const int entry : upkeep.statistics()) {
      const std::span<Real> values = parameters.MutableValues<Real>(entry);
      std::ranges::transform(values, gradient.Values<Real>(entry), values.begin(),
                             [&](Real value, Real sum) { return value + sum / samples; });
    }
    for (const int entry : upkeep.unit_rows()) {
      const Shape& shape = parameters.manifest()[entry].shape;
      ScaleRowsToLengthOne(parameters.MutableValues<Real>(entry).data(), shape[0], shape[1]);
    }
    for (int i = 0; i < upkeep.targets_size(); ++i) {
      Real* const target = parameters.MutableValues<Real>(upkeep.targets(i)).data();
      MoveToward<Real>(parameters.Values<Real>(upkeep.sources(i)), upkeep.target_rate(), target);
    }
  });
}

}  // namespace eligo
