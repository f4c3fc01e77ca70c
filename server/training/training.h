#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/events/event_context.h"
#include "server/queue/claim.h"
#include "server/training/lease.h"
#include "server/training/preparation.h"
#include "server/training/session.h"
#include "server/training/turn_timer.h"

namespace eligo {

// One job's training (docs/architecture.md). Not thread-safe; does no I/O.
//
// The methods that take news only take it in. Advance then moves the job toward its desired state
// and its claim's placement, so the slots can be shared out anew in between.
//
//   idle → unloaded → loading → [preparing] → loaded
//
// A job that is loaded has a Session. Whenever that holds the job's whole state, the job ends, goes
// idle, rolls on, or starts a generation. Whatever goes wrong with a worker leads back to loading.
// It may be moved only while it is not loaded.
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
  void EvaluationsRecorded() { chronicle_.evaluation_unrecorded = false; }
  void Acknowledged(EventContext& context);
  // The claim's placement may have changed.
  void Placed();
  void Advance(EventContext& context);

  Claim& claim() { return claim_; }
  const Claim& claim() const { return claim_; }
  const std::string& owner() const { return chronicle_.status.owner(); }
  bool wants_slots() const;
  bool Uses(WorkerId worker) const;
  // Whether only a new desired state or placement can make it do anything.
  bool at_rest() const { return (phase_ == Phase::kIdle || outcome_) && !timer_.writing(); }

  // Whether a checkpoint is about to be written.
  bool gathering() const { return In(Session::Stage::kGathering); }

  v1::JobState state() const;
  v1::Job Status() const;
  // What has happened since the last call, apart from changes of state.
  std::vector<v1::JobEvent> TakeEvents() { return std::exchange(chronicle_.events, {}); }

 private:
  enum class Phase {
    kIdle,
    kUnloaded,  // Must load, once `retry_at_` has come.
    kLoading,
    kPreparing,
    kLoaded,
  };

  // Each returns whether it changed anything.
  bool Step(EventContext& context);
  bool Load(EventContext& context);
  bool Run(EventContext& context);
  bool Hold(EventContext& context);
  bool HearDeferred(EventContext& context);

  void TakePrepared(const ToCoordinator& answer, EventContext& context);
  void Adopt(StoredJob job, EventContext& context);
  void Write(EventContext& context);
  void ReleasePreparer(EventContext& context);
  void ReleaseWorkers(EventContext& context);
  // Drops all that is in memory.
  void Unload(Phase next, EventContext& context);

  void Suffer(std::optional<Setback> setback, EventContext& context);
  void LoseGroup(std::string_view reason, EventContext& context);
  // Goes back to the last checkpoint.
  void Crash(std::string reason, EventContext& context);
  void End(v1::JobState outcome, EventContext& context);
  void Fail(std::string_view error, EventContext& context);

  v1::Job& status() { return chronicle_.status; }
  // Null unless it is loaded and no other thread has it.
  const Learner* learner() const { return session_ ? session_->rounds().learner() : nullptr; }
  bool In(Session::Stage stage) const { return session_ && session_->stage() == stage; }
  bool done() const { return session_ && session_->done(); }
  bool closing() const { return done() || claim_.placement.empty(); }

  Chronicle chronicle_;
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

  Lease lease_;
  Aggregation aggregation_;
  Pace pace_;
  CheckpointTimer timer_;
  TurnTimer turn_timer_;

  std::optional<Preparation> preparation_;
  std::optional<WorkerId> preparer_;  // It keeps the prepared job until it is assigned or released.
  std::unique_ptr<Session> session_;
  bool held_is_stored_ = false;
  bool just_prepared_ = false;  // Nothing has been stored, and nothing would be lost.
};

}  // namespace eligo
