#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/tensor/action_units.h"
#include "eligo/v1/task.pb.h"
#include "worker/rollout/distribution.h"

namespace eligo::ppo {

// The actor's four terms of the objective, on a minibatch. It allocates only when it is made.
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
    double noise_weight;
    double bound_weight;
  };
  // Over the minibatch.
  struct Sums {
    double divergence = 0;
    double clipped = 0;  // How many ratios are further than `clip` from 1.
  };

  Surrogate(const v1::Task& task, std::vector<ActionUnits> units, size_t policy_size,
            size_t most_samples);

  // `policy` [samples, policy size] is the actor's present output for those samples of the rollout.
  // Writes the gradient at it, which is 0 in a row whose sample is negative.
  Sums Differentiate(const Rollout& rollout, std::span<const int64_t> samples,
                     std::span<const Real> policy, std::span<Real> gradient);

 private:
  // Each is a pass of its own over the minibatch, so that the samples' long chains overlap.
  void Exponentiate(const Rollout& rollout, std::span<const int64_t> samples, const Real* policy);
  void FindRatios(const Rollout& rollout, std::span<const int64_t> samples, const Real* policy);
  Sums Judge(const Rollout& rollout, std::span<const int64_t> samples);

  const size_t policy_size_;
  const std::vector<int> sizes_;  // Of the choices.
  const size_t options_;          // Of all of them.
  std::vector<ActionUnits> units_;

  // Each has a row for each sample.
  std::vector<Real> exponents_;
  std::vector<Real> exponentials_;
  std::vector<double> totals_;
  std::vector<gaussian::Noise> noises_;
  std::vector<double> log_ratios_;
  std::vector<Real> slopes_;  // In log π.
};

}  // namespace eligo::ppo
