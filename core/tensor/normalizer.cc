#include "core/tensor/normalizer.h"

#include <algorithm>
#include <cmath>

#include "core/tensor/strays.h"

namespace eligo {

void Normalizer::Merge(const Normalizer& rollout, int version) {
  observations.Merge(rollout.observations, version == 1 ? Pool : PoolWithoutStray);
  const double largest =
      returns.width() > 1 ? std::max(returns[1].mean, rollout.returns[1].mean) : 0;
  returns.Merge(rollout.returns);
  if (returns.width() > 1) returns.Set(1, largest, 0);
}

double Normalizer::ValueUnit(int version) const {
  if (returns.width() == 0) return 1;
  if (returns.width() == 1) return RewardUnit(returns[0], version);
  const double largest = returns[1].mean;
  return largest > 0 ? std::max(std::sqrt(returns[0].variance), largest / kLargestValue) : 1;
}

}  // namespace eligo
