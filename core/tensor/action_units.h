#pragma once

#include <limits>

namespace eligo {

// From a model's units of one continuous action to the environment's (docs/algorithm.md).
struct ActionUnits {
  static constexpr float kLargest = std::numeric_limits<float>::max();

  // The environment's own units.
  constexpr ActionUnits(float lower, float upper)
      : low(lower > -kLargest ? lower : -kLargest), high(upper < kLargest ? upper : kLargest) {}

  // Those of `normalize.actions`, in which -1 and 1 are the bounds, if there are two. Otherwise 0
  // is the allowed action that is nearest to 0, so that the first ones are not all clipped.
  static constexpr ActionUnits Normalized(float lower, float upper, int version) {
    ActionUnits units(lower, upper);
    const double low = units.low;
    const double high = units.high;
    if (!units.IsOpen(version)) {
      units.centre = (low + high) / 2;
      units.scale = (high - low) / 2;
    } else if (version > 1) {
      units.centre = low > 0 ? low : high < 0 ? high : 0;
      units.scale = low > 1 ? low : high < -1 ? -high : 1;
    }
    return units;
  }

  // Whether it lacks a bound.
  constexpr bool IsOpen(int version) const {
    return low == -kLargest || high == kLargest ||
           (version > 1 && (StandsForNone(high, low) || StandsForNone(-low, -high)));
  }

  // Of an upper bound, such as 1e10 or the largest int32 or float16. It is a true one if the lower
  // bound is of its own order, as in 2.4e9 to 2.5e9.
  static constexpr bool StandsForNone(double upper, double lower) {
    constexpr double kLargestFloat16 = 65504;
    return (upper >= 1e9 || upper == kLargestFloat16) && upper > 1000 * lower;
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
