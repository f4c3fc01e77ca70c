// Each optimiser's step for one value, with PyTorch's definitions. The CPU and a device both call
// these, and get the same bits.
#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/random.h"

namespace eligo {

// What turns a sum over samples into their mean, clipped to `limit` unless that is 0. `norm` is the
// mean's.
constexpr double GradientScale(double norm, double limit, int64_t samples) {
  return (limit > 0 && norm > limit ? limit / norm : 1) / samples;
}

// By squaring, since the last bit of std::pow depends on the CPU.
constexpr double WholePower(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

struct OptimizerConstants {
  double alpha;
  double beta1;
  double beta2;
  double epsilon;
};

// Each is made for one tensor and update, where `step` counts that tensor's updates from 1. It
// leaves alone the moments that it does not use.

// θ ← θ + rate·g
template <typename Real>
struct SgdStep {
  static constexpr int kMoments = 0;

  constexpr SgdStep(const OptimizerConstants& /*constants*/, double learning_rate, int64_t /*step*/)
      : rate(learning_rate) {}

  constexpr void operator()(Real g, Real& /*first*/, Real& /*second*/, Real& value) const {
    value = value + rate * g;
  }

  Real rate;
};

// v ← α·v + (1 − α)·g²,   θ ← θ + rate·g / (√v + ε)
template <typename Real>
struct RmsPropStep {
  static constexpr int kMoments = 1;

  constexpr RmsPropStep(const OptimizerConstants& constants, double learning_rate, int64_t /*step*/)
      : keep(constants.alpha),
        take(1 - constants.alpha),
        epsilon(constants.epsilon),
        rate(learning_rate) {}

  ELIGO_ANYWHERE void operator()(Real g, Real& /*first*/, Real& second, Real& value) const {
    using std::sqrt;
    second = keep * second + take * g * g;
    value = value + rate * g / (sqrt(second) + epsilon);
  }

  Real keep;
  Real take;
  Real epsilon;
  Real rate;
};

// m ← β₁·m + (1 − β₁)·g,   v ← β₂·v + (1 − β₂)·g²,   θ ← θ + rate·m̂ / (√v̂ + ε)
// where m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ).
template <typename Real>
struct AdamStep {
  static constexpr int kMoments = 2;

  ELIGO_ANYWHERE AdamStep(const OptimizerConstants& constants, double learning_rate, int64_t step)
      : keep_first(constants.beta1),
        take_first(1 - constants.beta1),
        keep_second(constants.beta2),
        take_second(1 - constants.beta2),
        epsilon(constants.epsilon),
        step_size(learning_rate / (1 - WholePower(constants.beta1, step))),
        unbias(1 / std::sqrt(1 - WholePower(constants.beta2, step))) {}

  ELIGO_ANYWHERE void operator()(Real g, Real& first, Real& second, Real& value) const {
    using std::sqrt;
    first = keep_first * first + take_first * g;
    second = keep_second * second + take_second * g * g;
    value = value + step_size * first / (sqrt(second) * unbias + epsilon);
  }

  Real keep_first;
  Real take_first;
  Real keep_second;
  Real take_second;
  Real epsilon;
  Real step_size;
  Real unbias;
};

// A norm adds the square of value i to partial sum i % kNormLanes, in order, and then those sums
// from the first to the last.
inline constexpr int kNormLanes = 32;

}  // namespace eligo
