// The updates of a job, from the UpdatePlan in its blueprint. That is all that the learner knows of
// an algorithm.
#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/status/status.h"
#include "core/protocol/figures.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"

namespace eligo {

struct UpdateIndex {
  // Whether the shards play a new rollout, or go on with the last one.
  bool collects() const { return epoch == 0 && minibatch == 0; }

  int epoch = 0;
  int minibatch = 0;
};

// One of the parts that a shard's samples are cut into, whose sizes differ by at most one.
struct Minibatch {
  constexpr Minibatch(int64_t samples, int parts, int index)
      : first(samples / parts * index + samples % parts * index / parts),
        size(samples / parts + samples % parts * (index + 1) / parts -
             samples % parts * index / parts) {}

  int64_t first;
  int64_t size;
};

// The factor on the learning rates for an update whose figure has that mean: rsl_rl's rule, whose
// bounds these are at its usual rate of 1e-3.
constexpr double AdaptedRateFactor(double factor, double mean, double min, double max) {
  if (mean > max) return std::max(factor / 1.5, 0.01);
  return mean < min ? std::min(factor * 1.5, 10.0) : factor;
}

// Says what the next update is. Pure.
class UpdateCursor {
 public:
  // Fails with InvalidArgument unless the job can follow the blueprint's plan.
  static absl::Status Check(const v1::JobSpec& spec, const v1::Blueprint& blueprint);

  // At the start of a rollout. Both must have passed Check.
  UpdateCursor(const v1::JobSpec& spec, const v1::Blueprint& blueprint);

  UpdateIndex Next() const { return next_; }
  // How many of each shard's samples that update's gradient is summed over.
  int64_t samples() const {
    return Minibatch(sequences_, plan_.minibatches(), next_.minibatch).size * sequence_steps_;
  }

  bool adapts_rate() const { return !plan_.adapting_figure().empty(); }
  // The factor on that update's learning rates, from its figures and the last update's factor. A
  // rollout's first update keeps it, since the policy has not moved yet.
  double RateFactor(double factor, const Figures& figures) const;

  // That update is done, and gave these figures.
  void Advance(const Figures& figures);

  // Only here may a job save, move, pause or stop, so a rollout never enters a checkpoint.
  bool at_boundary() const { return next_.collects(); }

 private:
  v1::UpdatePlan plan_;
  int64_t sequence_steps_;  // Of what a minibatch takes whole, which may be 1.
  int64_t sequences_;       // In one shard's rollout.
  UpdateIndex next_;
  Average limited_;  // Over this epoch.
};

}  // namespace eligo
