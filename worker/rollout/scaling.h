// What a job's normaliser does to one value, and the TD error in those units. Both the CPU
// and a device call these. NaN stays NaN, so that it is found.
#pragma once

#include "core/tensor/normalizer_rule.h"
#include "worker/envs/step.h"

namespace eligo {

constexpr double Clipped(double value, double limit) {
  const double floored = value < -limit ? -limit : value;
  return floored > limit ? limit : floored;
}

constexpr double Standardized(float observation, double mean, double scale, double limit) {
  return Clipped((observation - mean) * scale, limit);
}

//   δ = r + γ·V(s')·(1 − terminated) − V(s)
constexpr double TdError(double reward, RewardScaling scaling, double gamma, double next_value,
                         Ending ending, double value) {
  if (ending == Ending::kIdle) return 0;
  return Clipped(reward * scaling.scale, scaling.limit) +
         gamma * (ending == Ending::kTerminated ? 0 : next_value) - value;
}

}  // namespace eligo
