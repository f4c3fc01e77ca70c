// What goes into the coordinator's state machines, and what comes out.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "core/learning/checkpoint.h"
#include "core/protocol/protocol.h"

namespace eligo {

// One connection of a worker. Never used twice.
using WorkerId = int64_t;

// What a job's owner last asked for. It is on disk before the state machine hears of it, and the
// numbers are stored.
enum class DesiredState { kRun = 0, kPause = 1, kCancel = 2 };

// What the queue must know of a job. Its spec stays on disk until it runs.
struct Needs {
  static Needs Of(const v1::JobSpec& spec) {
    const v1::ExecutionSpec& execution = spec.execution();
    return {spec.rollout().shards(), execution.device(), execution.reproducible(),
            execution.aggregation() == v1::AGGREGATION_NCCL};
  }

  int shards = 1;
  v1::Device device = v1::DEVICE_ANY;
  bool reproducible = false;
  bool nccl = false;
};

struct StoredJob {
  v1::JobSpec spec;
  std::optional<Checkpoint> checkpoint;  // The newest that is whole.
  std::string parameters_sha256;         // Of that checkpoint.
  JobFiles files;                        // With a checkpoint, only those that shards need.
  std::vector<std::string> notices;
};

namespace event {

// A stored job that is not over: a new one, or one found at start-up, oldest first. If its state is
// running, the last coordinator crashed.
struct JobAdded {
  v1::Job job;
  Needs needs;
  DesiredState desired = DesiredState::kRun;
};
struct DesiredStateChanged {
  std::string job_id;
  DesiredState desired;
};
struct WorkerConnected {
  WorkerId worker;
};
struct WorkerSaid {
  WorkerId worker;
  ToCoordinator envelope;
};
// Part of a long message has come, so the worker is alive.
struct WorkerHeard {
  WorkerId worker;
};
struct WorkerLost {
  WorkerId worker;
  std::string reason;
};
struct JobLoaded {
  std::string job_id;
  absl::StatusOr<StoredJob> stored;
};
struct CheckpointWritten {
  std::string job_id;
  absl::StatusOr<std::string> parameters_sha256;
};
struct Recorded {
  std::string job_id;
  absl::Status status;
};
struct Computed {
  std::string job_id;
  uint64_t request;
};
// In lock-step: the job's watcher has taken one more point or evaluation, and wants it to go on.
struct Acknowledged {
  std::string job_id;
};
// Time has passed. It comes several times a second.
struct Tick {};
// Checkpoint every job and start none, so that the process can end.
struct Halt {};

}  // namespace event

using Event = std::variant<event::JobAdded, event::DesiredStateChanged, event::WorkerConnected,
                           event::WorkerSaid, event::WorkerHeard, event::WorkerLost,
                           event::JobLoaded, event::CheckpointWritten, event::Recorded,
                           event::Computed, event::Acknowledged, event::Tick, event::Halt>;

// The three that use the disk are each answered by an event. Those of one job must be done in
// order.
namespace effect {

struct Send {
  WorkerId worker;
  ToWorker envelope;
};
struct LoadJob {
  std::string job_id;
};
struct WriteCheckpoint {
  std::string job_id;
  Checkpoint checkpoint;
};
// Stores the job's status and adds to its history, both or neither.
struct Record {
  v1::Job job;
  std::vector<v1::JobEvent> events;
};
// Work that is too long to hold up other jobs with. It may run on any thread, and is answered by an
// event.
struct Compute {
  std::string job_id;
  uint64_t request;
  std::function<void()> work;
};
struct Log {
  std::string text;
};
// A job has gone on by a round. Nothing need be done: this is for metrics.
struct Learned {
  std::string job_id;
  int64_t steps;
  int64_t episodes;
  int64_t updates;         // None if its gradient was too stale.
  int64_t staleness;       // Updates since its snapshot.
  absl::Duration elapsed;  // Since the last one.
};

}  // namespace effect

using Effect = std::variant<effect::Send, effect::LoadJob, effect::WriteCheckpoint, effect::Record,
                            effect::Compute, effect::Log, effect::Learned>;

}  // namespace eligo
