// The policy's distributions for one choice or one dimension of one sample. Both the CPU and
// a device call these.
#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

#include "core/base/random.h"
#include "worker/envs/step.h"

namespace eligo {

// For how many steps held noise stays the same.
inline constexpr uint64_t kHoldSteps = 16;

// What shuffles a shard's samples in one of so many epochs over its rollout of that number.
constexpr RandomStream ShuffleStream(const EnvRange& range, uint64_t rollout, int epochs,
                                     int epoch) {
  return {range.seed, Purpose::kShuffle, range.first, rollout * epochs + epoch};
}

// What a gradient is taken of:
//
//   scale·(likelihood·log π(action) + entropy·H(π) + low_entropy·Σ min(H(choice), ½))
template <typename Real>
struct Objective {
  Real scale = 1;
  Real likelihood = 1;
  Real entropy = 0;
  Real low_entropy = 0;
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

template <typename Real>
ELIGO_ANYWHERE double LogProbability(const Real* exponents, double total, int option) {
  return exponents[option] - std::log(total);
}

// Σ p·x, which is log(total) − H.
template <typename Real>
constexpr Real MeanExponent(const Real* exponents, const Real* exponentials, int size,
                            double total) {
  Real sum = 0;
  for (int i = 0; i < size; ++i) sum += exponentials[i] * exponents[i];
  return sum * (1 / static_cast<Real>(total));
}

// Writes the objective's gradient at the exponents. Returns their MeanExponent.
template <typename Real>
ELIGO_ANYWHERE Real Gradient(const Real* exponents, const Real* exponentials, int size,
                             double total, int taken, Objective<Real> objective, Real* gradient) {
  const Real share = 1 / static_cast<Real>(total);
  const Real mean = MeanExponent(exponents, exponentials, size, total);
  if (objective.low_entropy != 0 && std::log(total) - mean < 0.5) {
    objective.entropy += objective.low_entropy;
  }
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

inline constexpr double kLogRootTwoPi = 0.91893853320467274;

struct Noise {
  ELIGO_ANYWHERE static Noise Draw(double log_deviation, RandomStream& random) {
    return {random.Normal(), std::exp(log_deviation), log_deviation};
  }

  // What would have given that action. `other` may be null, and most often has the same standard
  // deviation.
  ELIGO_ANYWHERE static Noise Of(double action, double mean, double log_deviation,
                                 const Noise* other) {
    const bool known = other != nullptr && other->log_deviation == log_deviation;
    const double deviation = known ? other->deviation : std::exp(log_deviation);
    return {(action - mean) / deviation, deviation, log_deviation};
  }

  // Takes that share of its variance from another standard normal, and stays one itself.
  ELIGO_ANYWHERE void Blend(double other, double share) {
    value = std::sqrt(1 - share) * value + std::sqrt(share) * other;
  }

  constexpr double Action(double mean) const { return mean + deviation * value; }
  constexpr double LogProbability() const {
    return -value * value / 2 - log_deviation - kLogRootTwoPi;
  }
  constexpr double Entropy() const { return log_deviation + (kLogRootTwoPi + 0.5); }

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

}  // namespace gaussian
}  // namespace eligo
