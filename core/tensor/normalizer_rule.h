// The normaliser's arithmetic (docs/normalization.md), which devices share. Each `version` is the
// job's `normalize.version`.
#pragma once

#include <cmath>

#include "core/base/random.h"
#include "core/tensor/spread.h"

namespace eligo {

inline constexpr double kNormalizerClip = 10;
inline constexpr double kVersion1Epsilon = 1e-8;
// A critic with atoms has them from minus the first to the first. The largest return that has been
// seen is at most the second, which leaves room for the policy to improve.
inline constexpr double kValueRange = 5;
inline constexpr double kLargestValue = 4;

// What an observation's distance from its mean is divided by. If it never varied, that is
// infinite.
ELIGO_ANYWHERE inline double ObservationUnit(const Spread& seen, int version) {
  if (seen.IsRaw()) return 1;
  if (version == 1) return std::sqrt(seen.variance + kVersion1Epsilon);
  return seen.count > 0 && seen.variance > 0 ? std::sqrt(seen.variance) : HUGE_VAL;
}

// What the result is clipped to.
constexpr double ObservationLimit(const Spread& seen) {
  return seen.IsRaw() ? HUGE_VAL : kNormalizerClip;
}

// What rewards are divided by, and so the unit of the critic's values. The mean has a say for
// returns that hardly vary.
ELIGO_ANYWHERE inline double RewardUnit(const Spread& returns, int version) {
  if (version == 1) return std::sqrt(returns.variance + kVersion1Epsilon);
  const double unit = std::fmax(std::sqrt(returns.variance), std::fabs(returns.mean) / 10);
  return unit > 0 ? unit : 1;
}

struct RewardScaling {
  double scale = 1;
  double limit = HUGE_VAL;
};

// For one shard's rollout. Its own returns count, so that no reward is out of all proportion to the
// unit, and none has to be clipped.
ELIGO_ANYWHERE inline RewardScaling ScaleRewards(const Spread& running, const Spread& rollout,
                                                 int version) {
  if (version == 1) return {1 / RewardUnit(running, version), kNormalizerClip};
  return {.scale = 1 / RewardUnit(Pool(running, rollout), version)};
}

}  // namespace eligo
