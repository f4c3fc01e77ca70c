// The updates of a job, from the UpdatePlan in its blueprint. That is all that the learner knows of
// an algorithm.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "core/protocol/figures.h"
#include "core/protocol/update_rule.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"

namespace eligo {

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
    if (plan_.replayed_samples() > 0) return plan_.replayed_samples();
    return Minibatch(sequences_, plan_.minibatches(), next_.minibatch).size * sequence_steps_;
  }

  // `steps` is the job's count at the start of that update's rollout.
  bool WarmsUp(int64_t steps) const { return steps < plan_.warm_up_steps(); }
  bool ActorLearns(int64_t steps) const {
    return eligo::ActorLearns(UpdateNumber(steps, rollout_steps_, plan_.epochs(), next_.epoch),
                              plan_.actor_every());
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
  int64_t rollout_steps_;   // Of all shards.
  UpdateIndex next_;
  Average limited_;  // Over this epoch.
};

}  // namespace eligo
