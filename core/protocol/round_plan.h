// The rounds of a job, from the UpdatePlan in its blueprint. That is all that the coordinator knows
// of an algorithm.
#pragma once

#include <cstdint>

#include "absl/status/status.h"
#include "core/protocol/figures.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"

namespace eligo {

struct RoundSpec {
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

// Says what the next round is. Pure.
class RoundPlan {
 public:
  // Fails with InvalidArgument unless the job can follow the blueprint's plan.
  static absl::Status Check(const v1::JobSpec& spec, const v1::Blueprint& blueprint);

  // At the start of a rollout. Both must have passed Check.
  RoundPlan(const v1::JobSpec& spec, const v1::Blueprint& blueprint);

  RoundSpec Next() const { return next_; }
  // How many of each shard's samples that round's gradient is summed over.
  int64_t samples() const {
    return Minibatch(sequences_, plan_.minibatches(), next_.minibatch).size * sequence_steps_;
  }

  // That round is done, and gave these figures.
  void Advance(const Figures& figures);

  // Only here may a job save, move, pause or stop, so a rollout never enters a checkpoint.
  bool at_boundary() const { return next_.collects(); }

 private:
  v1::UpdatePlan plan_;
  int64_t sequence_steps_;  // Of what a minibatch takes whole, which may be 1.
  int64_t sequences_;       // In one shard's rollout.
  RoundSpec next_;
  Average limited_;  // Over this epoch.
};

}  // namespace eligo
