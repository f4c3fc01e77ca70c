// Plays a policy and scores it, for `eval` and during training (docs/evaluation.md).
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>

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

// Whether an evaluation that has taken so many `steps` must end, with the episodes before the first
// that is unfinished. Those after it go too, since they would be the shorter ones. `playing` is
// each copy's episode.
bool EndsForLackOfSteps(int64_t steps, const EvaluationOptions& options,
                        std::span<const int64_t> playing, Episodes& episodes);

// A job's model and environment, made ready to be played. Thread-safe.
class Evaluator {
 public:
  // Plays the episodes in so many copies of the setup's environment, with its time limit.
  using Playing = std::function<absl::StatusOr<Episodes>(const JobSetup&, const Weights&, int envs,
                                                         const EvaluationOptions&)>;

  // Makes a copy of the job's environment, and fails unless its spaces match those that were
  // `trained`. Their parts may be in another order, and their bounds may differ. A `game`
  // has to be given what plays it, and its spaces must be the very same.
  static absl::StatusOr<Evaluator> Create(v1::JobSpec spec, const v1::Task& trained,
                                          const EnvironmentFactory& make_environment,
                                          Playing game = nullptr);

  // For the `evaluation` of a job that has one. It tries that its copies can exist beside
  // training's.
  static absl::StatusOr<Evaluator> ForTraining(const JobSetup& training, Playing game = nullptr);
  EvaluationOptions OptionsOf(const EvaluationPlan& plan) const;

  // Plays in new copies of the environment. Each episode is fixed by the seed and its number, so
  // short ones are not favoured. `steps` is how long the weights had trained. Fails with
  // InvalidArgument if they do not fit the job.
  absl::StatusOr<Episodes> Play(const Weights& weights, int64_t steps,
                                const EvaluationOptions& options) const;

  // As PreparedJob::Evaluate.
  absl::StatusOr<v1::Evaluation> Judge(const Weights& weights, int64_t steps,
                                       const EvaluationPlan& plan,
                                       const std::atomic<bool>& dropped) const;

  // Takes at least one episode. The job's counts are left out.
  v1::Evaluation Summarize(const Episodes& episodes) const;

  const v1::Trial& survey() const { return tried_.trial; }

 private:
  int CountCopies(const EvaluationOptions& options) const;

  JobSetup setup_;
  TriedEnvironment tried_;
  Playing game_;
};

}  // namespace eligo
