// PPO for one sample (docs/ppo.md). An update ascends the mean over a minibatch of
//
//   J = min(ρ·Â, clip(ρ, 1 − clip, 1 + clip)·Â)
//       + entropy_weight·H(π(·|s)) + noise_weight·(Σ min(log σ, 0) + Σ min(H(choice), ½))
//       − bound_weight·Σ overshoot(μ(s))² − critic_weight·(V(s) − R)²
//
// where ρ = π(a|s)/π_old(a|s), R = A + V(s) when A was computed, and Â is A, normalised.
#pragma once

#include "worker/envs/step.h"

namespace eligo::ppo {

//   A_t = δ_t + γ·gae_lambda·A_{t+1}     A_{t+1} = 0 past an episode's end or the rollout's
constexpr double Advantage(double td_error, Ending ending, double decay, double next) {
  return td_error + (ending == Ending::kNone ? decay * next : 0);
}

// Â, from the mean and the standard deviation of a shard's advantages.
constexpr double NormalizedAdvantage(double advantage, double mean, double deviation) {
  return (advantage - mean) / (deviation + 1e-8);
}

// The first term's slope in log π. It is 0 where the clipped term is the smaller.
constexpr double SurrogateSlope(double ratio, double advantage, double clip) {
  // The rare case first: a branch on the advantage's sign would be a coin toss.
  const bool outside = ratio > 1 + clip || ratio < 1 - clip;
  const bool clipped = outside && (advantage > 0) == (ratio > 1);
  return clipped || advantage == 0 ? 0 : ratio * advantage;
}

// The third term's slope in one log σ.
constexpr double NoiseSlope(double log_deviation, double noise_weight) {
  return log_deviation < 0 ? noise_weight : 0;
}

// The fourth term's slope in one mean.
constexpr double BoundSlope(double overshoot, double bound_weight) {
  return -2 * bound_weight * overshoot;
}

// The last term's slope in V(s).
constexpr double CriticSlope(double value, double target, double critic_weight) {
  return 2 * critic_weight * (target - value);
}

// An estimate of KL(π_old ‖ π) that is never negative.
constexpr double Divergence(double ratio, double log_ratio) { return ratio - 1 - log_ratio; }

// Whether the ratio is further than `clip` from 1. A branch on its side would be a coin toss.
constexpr bool IsFar(double ratio, double clip) { return ratio - 1 > clip || 1 - ratio > clip; }

}  // namespace eligo::ppo
