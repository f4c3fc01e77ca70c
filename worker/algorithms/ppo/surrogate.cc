#include "worker/algorithms/ppo/surrogate.h"

#include <cmath>
#include <utility>

#include "worker/algorithms/ppo/rule.h"
#include "worker/rollout/kernels.h"

namespace eligo::ppo {

template <typename Real>
Surrogate<Real>::Surrogate(const v1::Task& task, bool normalize_actions, size_t policy_size,
                           size_t most_samples)
    : policy_size_(policy_size),
      sizes_(task.discrete().sizes().begin(), task.discrete().sizes().end()),
      exponents_(sizes_.empty() ? 0 : most_samples * policy_size),
      exponentials_(exponents_.size()),
      totals_(sizes_.size()),
      noises_(task.continuous().low_size()) {
  for (size_t i = 0; i < noises_.size(); ++i)
    units_.emplace_back(task.continuous().low(i), task.continuous().high(i), normalize_actions);
}

template <typename Real>
auto Surrogate<Real>::Differentiate(const Rollout& rollout, std::span<const int64_t> samples,
                                    std::span<const Real> policy, std::span<Real> gradient)
    -> Sums {
  if (sizes_.empty()) {
    Continuous(rollout, samples, policy.data(), gradient.data());
  } else {
    Discrete(rollout, samples, policy.data(), gradient.data());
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
void Surrogate<Real>::Discrete(const Rollout& rollout, std::span<const int64_t> samples,
                               const Real* policy, Real* gradient) {
  size_t first = 0;
  for (const int64_t sample : samples) {
    const uint8_t* mask = rollout.masks.empty() ? nullptr : &rollout.masks[sample * policy_size_];
    for (const int size : sizes_) {
      categorical::Exponents<Real>(policy + first, mask, size, /*sharpness=*/1, &exponents_[first]);
      first += size;
      if (mask != nullptr) mask += size;
    }
  }
  Exp<Real>(std::span(exponents_).first(first), exponentials_);

  first = 0;
  for (const int64_t sample : samples) {
    const int32_t* taken = &rollout.actions.discrete[sample * sizes_.size()];
    double log_probability = 0;
    for (size_t choice = 0, at = first; choice < sizes_.size(); at += sizes_[choice++]) {
      totals_[choice] = categorical::Total(&exponentials_[at], sizes_[choice]);
      log_probability +=
          categorical::LogProbability(&exponents_[at], totals_[choice], taken[choice]);
    }
    const Objective<Real> objective = Judge(rollout, sample, log_probability);
    for (size_t choice = 0; choice < sizes_.size(); first += sizes_[choice++]) {
      categorical::Gradient(&exponents_[first], &exponentials_[first], sizes_[choice],
                            totals_[choice], taken[choice], objective, gradient + first);
    }
  }
}

template <typename Real>
void Surrogate<Real>::Continuous(const Rollout& rollout, std::span<const int64_t> samples,
                                 const Real* policy, Real* gradient) {
  const size_t size = noises_.size();
  for (const int64_t sample : samples) {
    double log_probability = 0;
    for (size_t i = 0; i < size; ++i) {
      noises_[i] = gaussian::Noise::Of(rollout.actions.continuous[sample * size + i], policy[i],
                                       policy[size + i]);
      log_probability += noises_[i].LogProbability();
    }
    const Objective<Real> objective = Judge(rollout, sample, log_probability);
    for (size_t i = 0; i < size; ++i) {
      noises_[i].Gradient(objective, gradient[i], gradient[size + i]);
      gradient[i] += BoundSlope(units_[i].Overshoot(policy[i]), rollout.bound_weight);
    }
    policy += policy_size_;
    gradient += policy_size_;
  }
}

template class Surrogate<float>;
template class Surrogate<double>;

}  // namespace eligo::ppo
