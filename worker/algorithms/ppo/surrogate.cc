#include "worker/algorithms/ppo/surrogate.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "worker/algorithms/ppo/rule.h"
#include "worker/envs/widths.h"
#include "worker/rollout/kernels.h"

namespace eligo::ppo {

template <typename Real>
Surrogate<Real>::Surrogate(const v1::Task& task, bool normalize_actions, size_t policy_size,
                           size_t most_samples)
    : policy_size_(policy_size),
      sizes_(task.discrete().sizes().begin(), task.discrete().sizes().end()),
      options_(Widths(task).options),
      exponents_(most_samples * options_),
      exponentials_(exponents_.size()),
      totals_(sizes_.size()),
      noises_(Widths(task).amounts) {
  const v1::ContinuousActions& box = ContinuousOf(task);
  for (size_t i = 0; i < noises_.size(); ++i)
    units_.emplace_back(box.low(i), box.high(i), normalize_actions);
}

template <typename Real>
auto Surrogate<Real>::Differentiate(const Rollout& rollout, std::span<const int64_t> samples,
                                    std::span<const Real> policy, std::span<Real> gradient)
    -> Sums {
  Exponentiate(rollout, samples, policy.data());
  const size_t choices = sizes_.size();
  const size_t amounts = noises_.size();
  for (size_t row = 0; row < samples.size(); ++row) {
    const int64_t sample = samples[row];
    if (sample < 0) {
      std::ranges::fill(gradient.subspan(row * policy_size_, policy_size_), 0);
      continue;
    }
    const Real* const exponents = exponents_.data() + row * options_;
    const Real* const exponentials = exponentials_.data() + row * options_;
    const int32_t* const taken = rollout.actions.discrete.data() + sample * choices;
    const Real* const means = policy.data() + row * policy_size_ + options_;
    double log_probability = 0;
    for (size_t i = 0, at = 0; i < choices; at += sizes_[i++]) {
      totals_[i] = categorical::Total(exponentials + at, sizes_[i]);
      log_probability += categorical::LogProbability(exponents + at, totals_[i], taken[i]);
    }
    for (size_t i = 0; i < amounts; ++i) {
      noises_[i] = gaussian::Noise::Of(rollout.actions.continuous[sample * amounts + i], means[i],
                                       means[amounts + i]);
      log_probability += noises_[i].LogProbability();
    }

    const Objective<Real> objective = Judge(rollout, sample, log_probability);
    Real* const at_logits = &gradient[row * policy_size_];
    Real* const at_means = at_logits + options_;
    for (size_t i = 0, at = 0; i < choices; at += sizes_[i++]) {
      categorical::Gradient(exponents + at, exponentials + at, sizes_[i], totals_[i], taken[i],
                            objective, at_logits + at);
    }
    for (size_t i = 0; i < amounts; ++i) {
      noises_[i].Gradient(objective, at_means[i], at_means[amounts + i]);
      at_means[i] += BoundSlope(units_[i].Overshoot(means[i]), rollout.bound_weight);
    }
  }
  return std::exchange(sums_, {});
}

template <typename Real>
Objective<Real> Surrogate<Real>::Judge(const Rollout& rollout, int64_t sample,
                                       double log_probability) {
  const double log_ratio = log_probability - rollout.actions.log_probabilities[sample];
  const double ratio = std::exp(log_ratio);
  sums_.divergence += Divergence(ratio, log_ratio);
  sums_.clipped += std::abs(ratio - 1) > rollout.clip ? 1 : 0;
  return {.likelihood =
              static_cast<Real>(SurrogateSlope(ratio, rollout.advantages[sample], rollout.clip)),
          .entropy = static_cast<Real>(rollout.entropy_weight)};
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
