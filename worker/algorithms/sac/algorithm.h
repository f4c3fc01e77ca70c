// Soft actor-critic (docs/sac.md).
#pragma once

#include "worker/rollout/algorithm.h"

namespace eligo::sac {

extern const Algorithm kAlgorithm;

}  // namespace eligo::sac
