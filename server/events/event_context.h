#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "server/events/events.h"

namespace eligo {

struct CoordinatorSettings {
  // Its own BuildId. A job's bits depend on it, since only workers of that build apply its updates.
  std::string build;
  // A worker that says nothing for this long is dead. It is told to speak five times as often.
  absl::Duration worker_timeout = absl::Seconds(10);
  // How long the ranks of an NCCL group wait for each other.
  absl::Duration nccl_timeout = absl::Seconds(60);
  // `aggregation: auto` takes NCCL if that spares the coordinator sending this much for each
  // update.
  int64_t nccl_min_bytes = 4 << 20;
  // A job gets a slot for each shard on whichever workers have them, without measuring if it pays.
  bool always_spread = false;
  // A worker that applies a job's updates reports back this often, or less often if its answers are
  // slow to arrive.
  absl::Duration shortest_round = absl::Milliseconds(100);
  // A job fails once its workers have died this often with no new checkpoint in between.
  int max_crashes = 5;
  // A cancelled job gets this long to take a last checkpoint.
  absl::Duration cancel_grace = absl::Seconds(3);
  // The pause before a write that must succeed is tried again.
  absl::Duration retry_interval = absl::Seconds(1);
  // Whether a job that cannot write its last checkpoint waits for the disk, or fails.
  bool wait_for_disk = true;
  // Whether a job waits after each point of its curve and each evaluation, until that is
  // acknowledged or the job is paused.
  bool lock_step = false;
  // The pause before workers are asked again for the jobs that they refused.
  absl::Duration refusal_interval = absl::Seconds(20);
  // What its jobs may take together.
  int64_t memory_bytes = int64_t{1} << 49;
  // An update of more parameters than this is an effect. A smaller one is over sooner than a thread
  // could take it up.
  int64_t most_inline_parameters = 100'000;
};

// The workers that have said hello.
using Roster = std::map<WorkerId, v1::Worker>;

// The memory that jobs have now, in bytes. The placements say what they are to have.
struct MemoryInUse {
  int64_t coordinator = 0;
  std::map<WorkerId, int64_t> workers;
};

// What the state machines have at hand while they take one event.
struct EventContext {
  // Returns the request's number.
  uint64_t Send(WorkerId worker, const std::string& job_id, ToWorker envelope) {
    envelope.message.set_request(++last_request);
    envelope.message.set_job_id(job_id);
    effects.emplace_back(effect::Send{worker, std::move(envelope)});
    return last_request;
  }

  const CoordinatorSettings& settings;
  const absl::Time now;
  Roster& workers;
  MemoryInUse& memory;
  uint64_t& last_request;
  std::vector<Effect> effects;
  bool reschedule = false;  // Set when the slots should be shared out anew.
};

}  // namespace eligo
