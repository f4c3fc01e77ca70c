#include "worker/algorithms/ppo/surrogate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "worker/algorithms/ppo/rule.h"
#include "worker/envs/widths.h"
#include "worker/rollout/kernels.h"

namespace eligo::ppo {

template <typename Real>
Surrogate<Real>::Surrogate(const v1::Task& task, std::vector<ActionUnits> units, size_t policy_size,
                           size_t most_samples)
    : policy_size_(policy_size),
      sizes_(task.discrete().sizes().begin(), task.discrete().sizes().end()),
      options_(Widths(task).options),
      units_(std::move(units)),
      exponents_(most_samples * options_),
      exponentials_(exponents_.size()),
      totals_(most_samples * sizes_.size()),
      noises_(most_samples * Widths(task).amounts),
      log_ratios_(most_samples),
      slopes_(most_samples) {}

template <typename Real>
auto Surrogate<Real>::Differentiate(const Rollout& rollout, std::span<const int64_t> samples,
                                    std::span<const Real> policy, std::span<Real> gradient)
    -> Sums {
  Exponentiate(rollout, samples, policy.data());
  FindRatios(rollout, samples, policy.data());
  const Sums sums = Judge(rollout, samples);
  const size_t choices = sizes_.size();
  const size_t amounts = units_.size();
  for (size_t row = 0; row < samples.size(); ++row) {
    Real* const at_logits = &gradient[row * policy_size_];
    if (samples[row] < 0) {
      std::fill_n(at_logits, policy_size_, 0);
      continue;
    }
    const Objective<Real> objective = {.likelihood = slopes_[row],
                                       .entropy = static_cast<Real>(rollout.entropy_weight),
                                       .low_entropy = static_cast<Real>(rollout.noise_weight)};
    for (size_t i = 0, at = 0; i < choices; at += sizes_[i++]) {
      categorical::Gradient(&exponents_[row * options_ + at], &exponentials_[row * options_ + at],
                            sizes_[i], totals_[row * choices + i],
                            rollout.actions.discrete[samples[row] * choices + i], objective,
                            at_logits + at);
    }
    const Real* const means = policy.data() + row * policy_size_ + options_;
    Real* const at_means = at_logits + options_;
    for (size_t i = 0; i < amounts; ++i) {
      noises_[row * amounts + i].Gradient(objective, at_means[i], at_means[amounts + i]);
      at_means[amounts + i] += NoiseSlope(means[amounts + i], rollout.noise_weight);
      at_means[i] += BoundSlope(units_[i].Overshoot(means[i]), rollout.bound_weight);
    }
  }
  return sums;
}

template <typename Real>
void Surrogate<Real>::FindRatios(const Rollout& rollout, std::span<const int64_t> samples,
                                 const Real* policy) {
  const size_t choices = sizes_.size();
  const size_t amounts = units_.size();
  const gaussian::Noise* before = nullptr;  // Of the last row that counted.
  for (size_t row = 0; row < samples.size(); ++row) {
    const int64_t sample = samples[row];
    if (sample < 0) continue;
    double log_probability = 0;
    for (size_t i = 0, at = row * options_; i < choices; at += sizes_[i++]) {
      const double total = totals_[row * choices + i] =
          categorical::Total(&exponentials_[at], sizes_[i]);
      log_probability += categorical::LogProbability(
          &exponents_[at], total, rollout.actions.discrete[sample * choices + i]);
    }
    const Real* const means = policy + row * policy_size_ + options_;
    gaussian::Noise* const noises = noises_.data() + row * amounts;
    for (size_t i = 0; i < amounts; ++i) {
      noises[i] = gaussian::Noise::Of(rollout.actions.continuous[sample * amounts + i], means[i],
                                      means[amounts + i], before == nullptr ? nullptr : before + i);
      log_probability += noises[i].LogProbability();
    }
    before = noises;
    log_ratios_[row] = log_probability - rollout.actions.log_probabilities[sample];
  }
}

template <typename Real>
auto Surrogate<Real>::Judge(const Rollout& rollout, std::span<const int64_t> samples) -> Sums {
  double divergence = 0;
  int64_t clipped = 0;
  for (size_t row = 0; row < samples.size(); ++row) {
    if (samples[row] < 0) continue;
    const double ratio = std::exp(log_ratios_[row]);
    divergence += Divergence(ratio, log_ratios_[row]);
    clipped += static_cast<int>(IsFar(ratio, rollout.clip));
    slopes_[row] = SurrogateSlope(ratio, rollout.advantages[samples[row]], rollout.clip);
  }
  return {divergence, static_cast<double>(clipped)};
}

template <typename Real>
void Surrogate<Real>::Exponentiate(const Rollout& rollout, std::span<const int64_t> samples,
                                   const Real* policy) {
  for (size_t row = 0; row < samples.size(); ++row) {
    for (size_t i = 0, at = 0; i < sizes_.size() && samples[row] >= 0; at += sizes_[i++]) {
      const uint8_t* mask =
          rollout.masks.empty() ? nullptr : &rollout.masks[samples[row] * options_ + at];
      categorical::Exponents<Real>(policy + row * policy_size_ + at, mask, sizes_[i],
                                   /*sharpness=*/1, &exponents_[row * options_ + at]);
    }
  }
  Exp<Real>(std::span(exponents_).first(samples.size() * options_), exponentials_);
}

template class Surrogate<float>;
template class Surrogate<double>;

}  // namespace eligo::ppo
