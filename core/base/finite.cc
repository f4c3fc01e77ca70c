#include "core/base/finite.h"

#include <cmath>
#include <cstdint>
#include <limits>
#include <type_traits>

#include "core/base/vectorize.h"

namespace eligo {
namespace {

template <typename Real>
ELIGO_VECTORIZED bool AllFiniteLoop(std::span<const Real> values) {
  std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t> faults = 0;
  for (const Real value : values) {
    faults |= std::abs(value) <= std::numeric_limits<Real>::max() ? 0 : 1;
  }
  return faults == 0;
}

}  // namespace

bool AllFinite(std::span<const float> values) { return AllFiniteLoop(values); }
bool AllFinite(std::span<const double> values) { return AllFiniteLoop(values); }

}  // namespace eligo
