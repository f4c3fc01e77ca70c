#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/queue/claim.h"
#include "server/training/aggregation.h"
#include "server/training/checkpoint_timer.h"
#include "server/training/rounds.h"

namespace eligo {

// A job for as long as it is in the coordinator's memory.
//
//   holding → assigning → rolling → gathering → holding
//
// While holding, its whole state is one checkpoint, and its owner says what follows. From anywhere
// else, Advance leads back there.
class Session {
 public:
  enum class Stage { kHolding, kAssigning, kRolling, kGathering };

  // The job must have a checkpoint. The references must outlive it.
  Session(StoredJob job, Chronicle& chronicle, Pace& pace, CheckpointTimer& timer,
          const EventContext& context);

  Stage stage() const { return stage_; }
  Rounds& rounds() { return rounds_; }
  const Rounds& rounds() const { return rounds_; }
  bool done() const { return rounds_.learner() != nullptr && rounds_.learner()->done(); }
  bool Uses(WorkerId worker) const;
  // Says which coordinator the job's first update was under, if it was of another build.
  std::optional<std::string> OtherCoordinator(const EventContext& context) const;

  // The job is now to have that placement.
  void Placed(const Placement& placement);
  // Returns whether it has reached the next stage. A job that is `stopping` is not to run again
  // until it is asked to.
  bool Advance(Claim& claim, bool stopping, EventContext& context);

  // While holding.
  Checkpoint Held() const;
  // Goes on with the same workers, and returns false if it has none or is to have others.
  bool Continue();
  // A replay is only passed on to the disk, so the job must be loaded again if a shard is to move.
  bool CanAssign(const Placement& placement) const;
  void Assign(const Claim& claim, Aggregation& aggregation, EventContext& context);

  // The last checkpoint that it held has reached the disk.
  void Stored() { stored_replay_ = replay_.index; }

  void ReleaseWorkers(EventContext& context);

 private:
  bool Roll(Claim& claim, bool stopping, EventContext& context);
  bool CheckpointDue(const EventContext& context) const;
  void LetGo();

  Chronicle& chronicle_;
  Pace& pace_;
  CheckpointTimer& timer_;
  const JobFiles files_;
  std::vector<Buffer> held_;  // While holding: the shards' states.
  StoredReplay replay_;       // Of the last checkpoint. It has bytes only while holding.
  v1::ReplayIndex stored_replay_;
  Rounds rounds_;
  int64_t held_steps_;  // At the last checkpoint.
  Stage stage_ = Stage::kHolding;
  absl::Time assigned_at_;
  bool would_group_ = false;
  bool moved_ = false;  // The placement is no longer the generation's.
};

}  // namespace eligo
