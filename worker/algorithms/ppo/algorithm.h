// Proximal policy optimisation. Read rule.h, and then algorithm.cc.
#pragma once

#include "worker/rollout/algorithm.h"

namespace eligo::ppo {

extern const Algorithm kAlgorithm;

}  // namespace eligo::ppo
