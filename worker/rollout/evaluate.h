// Plays a policy and scores it, for `eval` and during training (docs/evaluation.md).
#pragma once

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "core/job/metrics.h"
#include "core/learning/evaluation_plan.h"
#include "eligo/v1/status.pb.h"
#include "worker/envs/trial.h"
#include "worker/rollout/setup.h"

namespace eligo {

struct EvaluationOptions {
  int episodes = 100;
  uint64_t seed = 0;
  bool sample = false;  // Draw actions as training did then, rather than take the likeliest.
  int envs = 0;  // How many copies play. 0 is as many as a shard has, up to 16 if they can be
                 // fewer, or one if it remembers its episodes.
  int64_t max_episode_steps = 0;  // Cuts episodes off, unless the environment does so sooner.
  // Hears of the finished episodes and all steps so far, after each step. False cancels.
  std::function<bool(int episodes, int64_t steps)> watch;
  // Rather than take more steps than this, it ends with fewer episodes, but with at least one.
  int64_t max_steps = kUnlimitedSteps;
};

// A job's model and environment, made ready to be played. Thread-safe.
class Evaluator {
 public:
  // Makes a copy of the job's environment, and fails unless its spaces match those that were
  // `trained`. Their parts may be in another order, and their bounds may differ.
  static absl::StatusOr<Evaluator> Create(v1::JobSpec spec, const v1::Task& trained,
                                          const EnvironmentFactory& make_environment);

  // For the `evaluation` of a job that has one. It tries that its copies can exist beside
  // training's.
  static absl::StatusOr<Evaluator> ForTraining(const JobSetup& training);
  EvaluationOptions OptionsOf(const EvaluationPlan& plan) const;

  // Plays in new copies of the environment. Each episode is fixed by the seed and its number, so
  // short ones are not favoured. `steps` is how long the weights had trained. Fails with
  // InvalidArgument if they do not fit the job.
  absl::StatusOr<Episodes> Play(const Weights& weights, int64_t steps,
                                const EvaluationOptions& options) const;

  // Takes at least one episode. The job's counts are left out.
  v1::Evaluation Summarize(const Episodes& episodes) const;

  const v1::Trial& survey() const { return tried_.trial; }

 private:
  int CountCopies(const EvaluationOptions& options) const;

  JobSetup setup_;
  TriedEnvironment tried_;
};

}  // namespace eligo
