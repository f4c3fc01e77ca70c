#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "absl/status/statusor.h"
#include "core/learning/batch.h"
#include "core/learning/learner.h"
#include "server/events/event_context.h"
#include "server/queue/scheduler.h"
#include "server/training/aggregation.h"
#include "server/training/group_formation.h"

namespace eligo {

// Tells the worker to drop the job, if it is still connected.
void SendRelease(WorkerId worker, const std::string& job_id, EventContext& context);

// One deal of a job's shards to workers, and the requests that are out to them. An answer counts
// only if this generation waits for it, which drops those that are repeated or belong to an older
// one.
class Generation {
 public:
  struct Request {
    WorkerId worker;
    v1::WorkerMessage::KindCase answer;
    int shard = 0;  // Of an asynchronous round.
    int64_t version = 0;
    UpdateIndex update;
  };

  // Sends each worker its shards. Those that stay where `previous` had them go on from their live
  // state, which must be the checkpoint's, and its workers that get none are released. If a
  // shard moves, the checkpoint must have its replay whole.
  Generation(std::string job_id, const Checkpoint& checkpoint, const JobFiles& files,
             const Placement& placement, Aggregation::Place place, const Generation* previous,
             EventContext& context);

  const Placement& placement() const { return placement_; }
  bool KeepsShardsUnder(const Placement& next) const {
    return DealShards(next, owners_) == owners_;
  }
  bool quiet() const { return requests_.empty(); }

  // Must be quiet. Returns true if rounds can start, and otherwise asks for what the group needs
  // next.
  bool FormGroup(EventContext& context);
  void SetGroupId(std::string id) { group_.SetId(std::move(id)); }
  bool Leads(WorkerId worker) const { return group_.RankOf(worker) <= 0; }
  int group_size() const { return group_.size(); }

  // Between rounds: from now on, a job's only worker sends its gradients.
  void ApplyOnCoordinator() {
    if (place_ == Aggregation::Place::kWorker) place_ = Aggregation::Place::kCoordinator;
  }
  // Starts the next round if none is under way or, in asynchronous mode, one for each idle slot.
  // If the workers apply the updates, the round goes on for up to that time and to that update.
  void StartRounds(const Learner& learner, absl::Duration time, int64_t until_update,
                   EventContext& context);
  // Must be quiet.
  void AskForEvaluation(const Learner& learner, EventContext& context);
  // The worker that evaluates.
  WorkerId evaluator() const { return owners_.front(); }
  // No longer waits for an evaluation. AskForStates makes the worker give it up.
  void ForgetEvaluation();
  // Must be quiet. Once it is quiet again, TakeStates has them all, and TakeReplay the replay of
  // the checkpoint at that update.
  void AskForStates(const v1::ReplayIndex& stored, int64_t update, EventContext& context);
  std::vector<Buffer> TakeStates() { return std::exchange(states_, {}); }
  StoredReplay TakeReplay() { return std::exchange(replay_, {}); }
  void Release(EventContext& context) const;

  // The request that this message answers, which is then no longer waited for.
  std::optional<Request> Match(WorkerId worker, const v1::WorkerMessage& message);

  // These fail if the worker's answer is malformed. The batch comes once it is whole.
  absl::StatusOr<std::optional<Batch>> AddGradients(const Request& request, ToCoordinator answer,
                                                    const Layout& layout);
  absl::Status AddStates(const Request& request, ToCoordinator answer, size_t max_bytes);

  // Books so many updates, or else a stale gradient, to the workers that computed them.
  void Credit(const Request& last, int64_t updates, Roster& workers) const;

 private:
  struct Seat {
    std::vector<int> shards;
    std::deque<int> idle;  // In asynchronous mode, the shards that wait for a slot.
  };

  void Ask(ToWorker envelope, const Request& request, EventContext& context);
  void StartRound(const Learner& learner, std::span<const int> shards, const Request& request,
                  EventContext& context);
  absl::Status AddReplayNews(std::span<const int> shards, const ToCoordinator& answer);

  std::string job_id_;
  bool asynchronous_;
  bool keeps_replay_;
  Aggregation::Place place_;
  Placement placement_;
  std::vector<WorkerId> owners_;
  std::map<WorkerId, Seat> seats_;
  std::vector<WorkerId> free_slots_;  // In asynchronous mode: a worker for each slot that is idle.
  std::unordered_map<uint64_t, Request> requests_;

  GroupFormation group_;

  // What has come in of the current round, or of the current checkpoint.
  BatchBuilder batch_;
  std::vector<Buffer> states_;
  std::vector<ReplayNews> news_;
  int64_t saving_update_ = 0;
  StoredReplay replay_;  // The stored one, until all the news are in.
};

}  // namespace eligo
