#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "server/coordinator/journal.h"
#include "server/queue/membership.h"
#include "server/queue/queue.h"
#include "server/training/training.h"

namespace eligo {

struct OwnerLoad {
  int64_t running_jobs = 0;
  int64_t other_jobs = 0;  // Queued or paused.
  int64_t slots = 0;
};

// The queue, the workers and every job's training, as one state machine (docs/architecture.md). Not
// thread-safe; it holds no thread, clock, socket or file. The caller carries out the effects in
// order.
//
// It knows a job until its final state is on disk. No event costs more for the jobs that merely
// wait.
class Coordinator {
 public:
  explicit Coordinator(CoordinatorSettings settings) : settings_(std::move(settings)) {}

  // `now` never goes back.
  std::vector<Effect> Handle(Event event, absl::Time now);

  // Nothing if the job is unknown, or over and stored.
  std::optional<v1::Job> Status(const std::string& job_id) const;
  std::vector<v1::Worker> Workers() const;
  size_t unfinished_jobs() const { return jobs_.size(); }
  // By name, for those that have unfinished jobs.
  std::map<std::string, OwnerLoad> Owners() const;
  size_t UnfinishedJobsOf(const std::string& owner) const;
  // Whether no job has a slot, or anything left to write.
  bool at_rest() const { return active_.empty(); }
  // The ids of those that have.
  std::vector<std::string> ActiveJobs() const;

 private:
  // Counts the jobs in the order in which they were added.
  using Age = uint64_t;
  struct Entry {
    std::string job_id;
    Training training;
    Journal journal;
  };

  void On(event::JobAdded& event, EventContext& context);
  void On(event::DesiredStateChanged& event, EventContext& context);
  void On(event::WorkerConnected& event, EventContext& context);
  void On(event::WorkerSaid& event, EventContext& context);
  void On(event::WorkerHeard& event, EventContext& context);
  void On(event::WorkerLost& event, EventContext& context);
  void On(event::JobLoaded& event, EventContext& context);
  void On(event::CheckpointWritten& event, EventContext& context);
  void On(event::Recorded& event, EventContext& context);
  void On(event::Computed& event, EventContext& context);
  void On(event::Acknowledged& event, EventContext& context);
  void On(event::Tick& event, EventContext& context);
  void On(event::Halt& event, EventContext& context);

  // The job, which is then advanced before Handle returns; null if it is unknown.
  Entry* Touch(const std::string& job_id);
  void Lose(WorkerId id, std::string_view reason, EventContext& context);
  // Forgets the refusals of the jobs that wait.
  void RetryRefused(EventContext& context);
  // Shares out the slots among the active jobs and the waiting ones from `first` on.
  void Reschedule(Age first, EventContext& context);
  void Advance(Age age, bool flush, EventContext& context);
  void DismissDrained(EventContext& context);

  CoordinatorSettings settings_;
  Membership members_;
  MemoryInUse memory_;
  uint64_t last_request_ = 0;
  bool halted_ = false;

  Age next_age_ = 0;
  std::map<Age, Entry> jobs_;
  std::unordered_map<std::string, Age> ages_;
  std::map<std::string, size_t> unfinished_;  // By owner.
  Queue queue_;
  std::set<Age> active_;      // Have slots, or something under way.
  std::set<Age> refused_;     // Some worker has refused them.
  std::set<Age> retried_;     // Their refusals were forgotten, and none has come since.
  std::vector<Age> touched_;  // By this event.
  std::set<WorkerId> draining_;
  absl::Time next_retry_;
  bool room_is_held_ = false;  // For a job that waits.
};

}  // namespace eligo
