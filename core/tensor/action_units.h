#pragma once

#include <limits>

namespace eligo {

// From a model's units of one continuous action to the environment's. `normalize.actions` maps -1
// and 1 to its bounds, if it has two. The largest float32 stands for no bound, as it does in
// Gymnasium.
struct ActionUnits {
  static constexpr float kLargest = std::numeric_limits<float>::max();

  constexpr ActionUnits(float lower, float upper, bool normalized)
      : low(lower > -kLargest ? lower : -kLargest), high(upper < kLargest ? upper : kLargest) {
    if (!normalized || low == -kLargest || high == kLargest) return;
    centre = (low + high) / 2;
    scale = (high - low) / 2;
  }

  constexpr double Unclipped(double action) const { return centre + scale * action; }

  // It is finite and within the bounds, whatever the action.
  constexpr float ForEnvironment(double action) const {
    const double mapped = Unclipped(action);
    const double capped = mapped < high ? mapped : high;
    return low < capped ? capped : low;
  }

  // How far it is above its upper bound or, if negative, below its lower one, in the model's units.
  // Equal bounds leave no such units, and the action is a constant.
  constexpr double Overshoot(double action) const {
    if (scale == 0) return 0;
    const double mapped = Unclipped(action);
    return (mapped > high ? mapped - high : mapped < low ? mapped - low : 0) / scale;
  }

  bool operator==(const ActionUnits&) const = default;

  double low;
  double high;
  double centre = 0;
  double scale = 1;
};

}  // namespace eligo
