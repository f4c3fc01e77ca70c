// Soft actor-critic for one sample (docs/sac.md). A continuous action is a = tanh(μ + σ·ε). The
// surplus S is the policy's entropy less its target, and Q is the lower of the twins' means.
//
//   critics   ascend Σ y·log softmax(logits), where y is  r + γ·(1 − terminated)·(Z' + α·S')  on
//   the atoms actor     ascends Q(s, a) + α·S log α     ascends −S
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

#include "core/tensor/normalizer_rule.h"
#include "worker/rollout/sample_math.h"

namespace eligo::sac {

// One dimension of a continuous action.
struct Squashed {
  //   −log π(a) = −log N(u; μ, σ) + log(1 − a²)     log(1 − a²) = 2·(log 2 − |u| − log(1 +
  //   e^(−2|u|)))
  Squashed(double mean, const gaussian::Noise& noise) : spread(noise.deviation * noise.value) {
    const double u = mean + spread;
    const double tail = std::exp(-2 * std::abs(u));
    action = std::copysign((1 - tail) / (1 + tail), u);
    surprise = 2 * (std::numbers::ln2 - std::abs(u) - std::log1p(tail)) - noise.LogProbability();
  }
  Squashed() = default;

  // The slopes of Q − α·log π, given that of Q in the action.
  double MeanSlope(double value_slope, double alpha) const {
    return value_slope * (1 - action * action) - 2 * alpha * action;
  }
  double LogStdSlope(double value_slope, double alpha) const {
    return MeanSlope(value_slope, alpha) * spread + alpha;
  }

  double spread = 0;  // σ·ε
  double action = 0;
  double surprise = 0;  // −log π(a)
};

// The slope of Σ p·x in the logit of an option with the probability p and that x.
constexpr double SoftmaxSlope(double probability, double x, double mean) {
  return probability * (x - mean);
}

// Moves the share of each atom z to shift + discount·z, and splits it between the two atoms beside
// that so as to keep its mean. Returns the share that fell outside the atoms.
template <typename Real>
double Project(std::span<const Real> shares, double shift, double discount, std::span<Real> moved) {
  const double last = shares.size() - 1;
  const double start = (shift + (1 - discount) * kValueRange) * last / (2 * kValueRange);
  std::ranges::fill(moved, 0);
  double outside = 0;
  for (size_t atom = 0; atom < shares.size(); ++atom) {
    const double wanted = start + discount * atom;
    const double place = wanted > 0 ? std::min(wanted, last) : 0;  // Also for NaN.
    const auto below = static_cast<size_t>(std::min(place, last - 1));
    const Real above = shares[atom] * (place - below);
    moved[below] += shares[atom] - above;
    moved[below + 1] += above;
    outside += wanted == place ? 0 : shares[atom];
  }
  return outside;
}

}  // namespace eligo::sac
