// Actor-critic with eligibility traces. Read rule.h, and then shard.cc.
#pragma once

#include "worker/rollout/algorithm.h"

namespace eligo::traces {

extern const Algorithm kAlgorithm;

}  // namespace eligo::traces
