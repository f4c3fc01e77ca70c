// The policy's distributions for one choice or one dimension of one sample. Both the processor and
// a device call these.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/base/random.h"

namespace eligo {

// What a gradient is taken of: scale·(likelihood·log π(action) + entropy·H(π)).
template <typename Real>
struct Objective {
  Real scale = 1;
  Real likelihood = 1;
  Real entropy = 0;
};

// A softmax over `size` options. With the exponents x = (logit − the largest)/temperature:
//
//   p = exp(x)/Σ exp(x)     H = log Σ exp(x) − Σ p·x
//   ∂ log p[a]/∂x = onehot(a) − p     ∂H/∂x = −p·(x − Σ p·x)
namespace categorical {

// 1/temperature, which stays finite in that type.
template <typename Real>
constexpr Real Sharpness(double temperature) {
  constexpr double kLargest = std::numeric_limits<Real>::max();
  return 1 / temperature < kLargest ? 1 / temperature : kLargest;
}

// `mask` may be null. An option that it forbids gets an exponent whose exponential is exactly 0,
// and so is its product with that.
template <typename Real>
constexpr void Exponents(const Real* logits, const uint8_t* mask, int size, Real sharpness,
                         Real* exponents) {
  constexpr Real kImpossible = -1e4;
  Real largest = std::numeric_limits<Real>::lowest();
  for (int i = 0; i < size; ++i) {
    if (mask == nullptr || mask[i] != 0) largest = largest < logits[i] ? logits[i] : largest;
  }
  for (int i = 0; i < size; ++i) {
    const Real x = (logits[i] - largest) * sharpness;
    const Real floored = kImpossible < x ? x : kImpossible;
    exponents[i] = mask == nullptr || mask[i] != 0 ? floored : kImpossible;
  }
}

template <typename Real>
constexpr double Total(const Real* exponentials, int size) {
  double total = 0;
  for (int i = 0; i < size; ++i) total += exponentials[i];
  return total;
}

// `uniform` is above 0 and below 1, so an option of probability 0 is never drawn.
template <typename Real>
constexpr int Draw(const Real* exponentials, int size, double total, double uniform) {
  const double threshold = uniform * total;
  double sum = 0;
  int passed = 0;
  for (int i = 0; i < size; ++i) {
    sum += exponentials[i];
    passed += sum <= threshold ? 1 : 0;
  }
  return passed;
}

// Writes the objective's gradient at the exponents. Returns Σ p·x, which is log(total) − H.
template <typename Real>
constexpr Real Gradient(const Real* exponents, const Real* exponentials, int size, double total,
                        int taken, Objective<Real> objective, Real* gradient) {
  const Real share = 1 / static_cast<Real>(total);
  Real mean = 0;
  for (int i = 0; i < size; ++i) mean += exponentials[i] * exponents[i];
  mean *= share;
  for (int i = 0; i < size; ++i) {
    gradient[i] = -objective.scale * exponentials[i] * share *
                  (objective.likelihood + objective.entropy * (exponents[i] - mean));
  }
  // The gradient adds up to 0. Using that for the option taken keeps 1 − p accurate as p nears 1.
  gradient[taken] = 0;
  Real others = 0;
  for (int i = 0; i < size; ++i) others += gradient[i];
  gradient[taken] = -others;
  return mean;
}

}  // namespace categorical

// One dimension of a diagonal Gaussian. For the action mean + σ·ε:
//
//   ∂ log π/∂mean = ε/σ     ∂ log π/∂log σ = ε² − 1     H = log σ + log(2πe)/2
namespace gaussian {

struct Noise {
  ELIGO_ANYWHERE static Noise Draw(double log_deviation, RandomStream& random) {
    return {random.Normal(), std::exp(log_deviation), log_deviation};
  }

  constexpr double Action(double mean) const { return mean + deviation * value; }
  constexpr double Entropy() const { return log_deviation + 1.4189385332046727; }

  template <typename Real>
  constexpr void Gradient(Objective<Real> objective, Real& at_mean, Real& at_log_deviation) const {
    at_mean = objective.scale * objective.likelihood * value / deviation;
    at_log_deviation =
        objective.scale * (objective.likelihood * (value * value - 1) + objective.entropy);
  }

  double value;  // ε
  double deviation;
  double log_deviation;
};

// What the environment gets. It is finite, even where the bounds or the action are not.
constexpr float WithinBounds(double action, float low, float high) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  const double most = high < kLargest ? high : kLargest;
  const double least = low > -kLargest ? low : -kLargest;
  const double capped = action < most ? action : most;
  return least < capped ? capped : least;
}

}  // namespace gaussian
}  // namespace eligo
