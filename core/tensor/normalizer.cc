#include "core/tensor/normalizer.h"

#include "core/tensor/strays.h"

namespace eligo {

void Normalizer::Merge(const Normalizer& rollout, int version) {
  observations.Merge(rollout.observations, version == 1 ? Pool : PoolWithoutStray);
  returns.Merge(rollout.returns);
}

}  // namespace eligo
