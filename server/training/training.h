#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/learning/learner.h"
#include "server/events/event_context.h"
#include "server/queue/claim.h"
#include "server/training/aggregation.h"
#include "server/training/checkpoint_timer.h"
#include "server/training/generation.h"
#include "server/training/lease.h"
#include "server/training/turn_timer.h"

namespace eligo {

// One job's training (docs/architecture.md). Not thread-safe; does no I/O.
//
// The methods that take news only take it in. Advance then moves the job toward its desired state
// and its claim's placement, so the slots can be shared out anew in between.
//
//   idle → loading → [unprepared → preparing] → holding → assigning → rolling → gathering → holding
//
// While holding, the job's whole state is one checkpoint in memory, and from there it ends, goes
// idle, rolls on, or starts a generation. Whatever goes wrong with a worker leads back to loading.
class Training {
 public:
  // `number` is its place in the queue.
  Training(const event::JobAdded& added, uint64_t number);

  void SetDesiredState(DesiredState desired, EventContext& context);
  void Halt() { halted_ = true; }
  void Hear(WorkerId worker, ToCoordinator envelope, EventContext& context);
  void Lose(const v1::Worker& worker, std::string_view reason, EventContext& context);
  void Loaded(absl::StatusOr<StoredJob> stored, EventContext& context);
  void Written(const absl::StatusOr<std::string>& parameters_sha256, EventContext& context);
  void Computed(uint64_t request, EventContext& context);
  // Every evaluation so far is in the job's history.
  void EvaluationsRecorded() { evaluation_unrecorded_ = false; }
  // The claim's placement may have changed.
  void Placed();
  void Advance(EventContext& context);

  Claim& claim() { return claim_; }
  const Claim& claim() const { return claim_; }
  const std::string& owner() const { return status_.owner(); }
  bool wants_slots() const;
  bool Uses(WorkerId worker) const;
  // Whether only a new desired state or placement can make it do anything.
  bool at_rest() const { return (phase_ == Phase::kIdle || outcome_) && !timer_.writing(); }

  // Whether a checkpoint is about to be written.
  bool gathering() const { return phase_ == Phase::kGathering; }

  v1::JobState state() const;
  v1::Job Status() const;
  // What has happened since the last call, apart from changes of state.
  std::vector<v1::JobEvent> TakeEvents() { return std::exchange(events_, {}); }

 private:
  enum class Phase {
    kIdle,
    kUnloaded,  // Must load, once `retry_at_` has come.
    kLoading,
    kUnprepared,
    kPreparing,
    kHolding,
    kAssigning,
    kRolling,
    kGathering,
  };

  // One batch, and the learner for as long as it takes that in.
  struct Update;

  // Each returns whether it changed the phase.
  bool Step(EventContext& context);
  bool Load(EventContext& context);
  bool Roll(EventContext& context);
  bool Hold(EventContext& context);

  void Prepare(EventContext& context);
  void Assign(EventContext& context);

  // These are in training_answers.cc. Those with a status fail if the answer is malformed.
  void Take(WorkerId worker, ToCoordinator envelope, EventContext& context);
  bool TakeDeferred(EventContext& context);
  absl::Status TakePrepared(const ToCoordinator& answer, EventContext& context);
  absl::Status TakeAnswer(const Generation::Request& request, ToCoordinator answer,
                          EventContext& context);
  void TakeAssigned(const v1::Assigned& assigned, EventContext& context);
  absl::Status TakeEvaluation(const v1::Evaluation& evaluation, EventContext& context);
  void TakeBatch(const Generation::Request& last, Batch batch, EventContext& context);
  void TakeOutcome(Update& update, EventContext& context);
  void TakeFailure(WorkerId worker, v1::Failure::Kind kind, std::string reason,
                   EventContext& context);
  void TakeGroupFailure(std::string_view reason, EventContext& context);
  void TakeLackOfMemory(std::string_view reason, EventContext& context);

  // Goes back to the last checkpoint.
  void Crash(std::string reason, EventContext& context);

  // Says which coordinator applied the job's first update, if it was of another build.
  std::optional<std::string> OtherCoordinator(const EventContext& context) const;
  // Says so if this coordinator could not hold the job even alone.
  std::optional<std::string> TooLarge(const v1::Blueprint& blueprint, const Footprint& footprint,
                                      const EventContext& context) const;
  void Adopt(Checkpoint checkpoint, EventContext& context);
  void Write(EventContext& context);
  void ReleaseWorkers(EventContext& context);
  // Drops all that is in memory.
  void Unload(Phase next, EventContext& context);
  void End(v1::JobState outcome, EventContext& context);
  void Fail(std::string_view error, EventContext& context);
  void Notice(std::string_view text, EventContext& context);

  bool done() const { return learner_ && learner_->done(); }
  bool closing() const { return done() || claim_.placement.empty(); }

  v1::Job status_;  // Its counts are the learner's while there is one.
  std::vector<v1::JobEvent> events_;
  Claim claim_;
  DesiredState desired_;
  absl::Time desired_at_;
  bool halted_ = false;
  Phase phase_ = Phase::kIdle;
  bool running_ = false;
  std::optional<v1::JobState> outcome_;

  std::string crash_;  // Why it goes back to a checkpoint, until it has.
  int strikes_ = 0;    // Crashes since the last new checkpoint.
  absl::Time retry_at_;
  std::set<std::string> said_refusals_;

  Buffer code_;  // The archive of `env.code`, while the job is loaded.
  std::optional<StoredJob> unprepared_;
  WorkerId preparer_ = 0;
  uint64_t prepare_request_ = 0;

  Lease lease_;
  std::unique_ptr<Learner> learner_;
  // While another thread computes it. Workers' answers wait meanwhile.
  std::shared_ptr<Update> update_;
  uint64_t update_request_ = 0;
  std::deque<std::pair<WorkerId, ToCoordinator>> deferred_;
  Aggregation aggregation_;
  std::optional<Generation> generation_;
  bool moved_ = false;        // The placement is no longer the generation's.
  absl::Time counted_until_;  // Of the time spent training.

  std::vector<Buffer> held_;  // While holding: the shards' states.
  bool held_is_stored_ = false;
  bool just_prepared_ = false;  // Nothing has been stored, and nothing would be lost.
  // No checkpoint may be written meanwhile, since a recovery would not repeat the evaluation.
  bool evaluation_unrecorded_ = false;
  CheckpointTimer timer_;
  TurnTimer turn_timer_;
};

}  // namespace eligo
