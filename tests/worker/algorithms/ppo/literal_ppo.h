// PPO as docs/ppo.md states it: in float64, a sample at a time, with the objective written out for
// autograd. It shares no code with the shard or the backends.
#pragma once

#include <map>
#include <utility>
#include <vector>

#include "tests/worker/algorithms/literal_parts.h"
#include "worker/prepared_job.h"

namespace eligo {

// Follows one shard.
class LiteralPpo {
 public:
  // Sums over a minibatch.
  struct Update {
    NamedValues gradient;
    int samples = 0;
    double divergence = 0;
    int far_ratios = 0;  // Further than `clip` from 1.
    // Samples whose clipped term was the smaller.
    int clipped_above = 0;
    int clipped_below = 0;
    int overshot = 0;  // Samples with a mean outside its bounds.
  };
  // Of the rollout, under the parameters that played it.
  struct Summary {
    double td_error_sum = 0;
    double entropy_sum = 0;
    double unexplained_share = 0;  // Of the targets' variance.
  };

  LiteralPpo(v1::JobSpec spec, v1::Task task) : spec_(std::move(spec)), task_(std::move(task)) {}

  // Takes a rollout's transitions, in the order of their steps and then of their environments.
  Summary Collect(const Snapshot& snapshot, std::vector<Transition> transitions);

  // For each of its rounds in order, the first included.
  Update Round(const Snapshot& snapshot);

 private:
  struct Sample {
    Transition transition;
    std::vector<double> action;  // If it is continuous.
    double log_probability = 0;
    double advantage = 0;
    double target = 0;
  };

  LiteralModel ModelAt(const NamedTensors& parameters, const std::vector<float>& observation,
                       const LiteralState& state) const;
  // Of each sample, from the states that the rollout began with.
  std::vector<LiteralModel> Unroll(const NamedTensors& parameters) const;
  PolicyTerms TermsOf(const NamedTensors& parameters, LiteralModel& model,
                      const Sample& sample) const;
  at::Tensor SquaredOvershoot(const at::Tensor& mean) const;
  Summary Estimate(const NamedTensors& parameters);

  v1::JobSpec spec_;
  v1::Task task_;
  v1::GraphSpec graph_;
  Normalizer normalizer_;
  LiteralReturns returns_;
  double reward_unit_ = 1;
  std::vector<Sample> samples_;
  std::map<uint32_t, LiteralState> first_states_;  // By environment.
  std::map<uint32_t, LiteralState> last_states_;
  int64_t rollouts_ = 0;
};

}  // namespace eligo
