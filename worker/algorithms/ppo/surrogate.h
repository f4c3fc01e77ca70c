#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor/action_units.h"
#include "eligo/v1/task.pb.h"
#include "worker/rollout/distribution.h"

namespace eligo::ppo {

// The actor's three terms of the objective, on a minibatch. It allocates only when it is made.
template <typename Real>
class Surrogate {
 public:
  // Of the whole rollout, by sample.
  struct Rollout {
    const DrawnActions& actions;
    std::span<const uint8_t> masks;
    std::span<const Real> advantages;
    double clip;
    double entropy_weight;
    double bound_weight;
  };
  // Over the minibatch.
  struct Sums {
    double divergence = 0;
    double clipped = 0;  // How many ratios are further than `clip` from 1.
  };

  Surrogate(const v1::Task& task, bool normalize_actions, size_t policy_size, size_t most_samples);

  // `policy` [samples, policy size] is the actor's present output for those samples of the rollout.
  // Writes the gradient at it, which is 0 in a row whose sample is negative.
  Sums Differentiate(const Rollout& rollout, std::span<const int64_t> samples,
                     std::span<const Real> policy, std::span<Real> gradient);

 private:
  // Counts the sample, and returns what its gradient is taken of.
  Objective<Real> Judge(const Rollout& rollout, int64_t sample, double log_probability);
  // Fills the exponents and their exponentials.
  void Exponentiate(const Rollout& rollout, std::span<const int64_t> samples, const Real* policy);

  const size_t policy_size_;
  const std::vector<int> sizes_;  // Of the choices.
  const size_t options_;          // Of all of them.
  std::vector<Real> exponents_;   // [samples, options]
  std::vector<Real> exponentials_;
  std::vector<double> totals_;  // Of one sample.
  std::vector<ActionUnits> units_;
  std::vector<gaussian::Noise> noises_;
  Sums sums_;
};

}  // namespace eligo::ppo
