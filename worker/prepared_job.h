// All that the protocol's side of a worker sees of a job.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "core/base/spool.h"
#include "core/formats/policy.h"
#include "core/learning/checkpoint.h"
#include "core/learning/evaluation_plan.h"
#include "core/learning/learned_rollout.h"
#include "core/protocol/job_files.h"
#include "core/protocol/update_cursor.h"
#include "eligo/v1/round.pb.h"
#include "eligo/v1/status.pb.h"

namespace eligo {

// What one update runs on. It stays fixed meanwhile.
struct Snapshot {
  Weights weights;
  int64_t steps = 0;  // The job's step count, for its schedules.
  UpdateIndex update;
  int stage = 0;  // Of its curriculum.
};

struct RoundResult {
  TensorList gradient;  // Summed over the update's samples, and not yet divided.
  // Only of an update that collects: of its rollout alone, with the widths of the snapshot's.
  Normalizer statistics;
  v1::RolloutReport report;
};

// A batch of a job's environments, with all that its algorithm keeps of them: the unit of work. Its
// numbers depend only on the job, its index and the snapshots that it was given. Not thread-safe,
// but any thread may make the next call. After an error, only the destructor may be called.
class Shard {
 public:
  virtual ~Shard() = default;

  // Lets a shard that computes on another device start, so that several work at once. The next call
  // is Run, with the same snapshot; it does all that this has not.
  virtual absl::Status Begin(const Snapshot& /*snapshot*/) { return absl::OkStatus(); }

  // Keeps no reference to the snapshot.
  virtual absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) = 0;

  // All that PreparedJob::StartShard needs to go on with the same bits. Any backend can take it up.
  // It comes only after a rollout's last update. Without a spool, it is in memory.
  virtual absl::StatusOr<Buffer> Save(Spool* spool) const = 0;

  // Only if the blueprint has a replay, which Save leaves out. `stored` is the end of the bytes
  // that are not needed again.
  virtual ReplayNews SaveReplay(int64_t /*stored*/, Spool& /*spool*/) const { return {}; }
  // It comes first, with all that was not forgotten when this shard's state was saved.
  virtual absl::Status RestoreReplay(const Buffer& /*whole*/) { return absl::OkStatus(); }

  // How many episodes could not be brought back when this shard was restored.
  virtual int abandoned_episodes() const = 0;
};

// Plays a rollout of all of a job's shards and applies its updates, on the device where they
// compute, so that the host need not wait for each. Not thread-safe.
class DeviceLearner {
 public:
  virtual ~DeviceLearner() = default;

  // From that state of the job, whose `shards` are left out. After an error, only the destructors
  // of this and of the shards may be called.
  virtual absl::StatusOr<LearnedRollout> Run(const Checkpoint& state) = 0;
};

// A job made ready to run here: its environment has been tried, its graph built and its backend
// chosen. Thread-safe. Shards may outlive it.
class PreparedJob {
 public:
  virtual ~PreparedJob() = default;

  virtual const v1::Blueprint& blueprint() const = 0;

  // Fails with InvalidArgument if the trial or the model shows that training would go wrong. It is
  // not asked when a job moves, since a trial on a slower machine sees less.
  virtual absl::Status CheckFlaws() const { return absl::OkStatus(); }

  // As FirstWeights gives them.
  virtual absl::StatusOr<Weights> InitialWeights(const JobFiles& files) const = 0;

  // Goes on from the state that a shard of this index saved, which is checked, or starts afresh if
  // `state` is empty.
  virtual absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index,
                                                            const Buffer& state) const = 0;

  // For all of the job's shards, ascending, which must outlive the result. It is null if they
  // compute on the host. So many `threads` may step their environments at once.
  virtual absl::StatusOr<std::unique_ptr<DeviceLearner>> LearnOnDevice(
      std::span<Shard* const> /*shards*/, int /*threads*/) const {
    return nullptr;
  }

  // The job's evaluation of these weights, without the job's counts: its `steps` are those that it
  // took. It gives up once `dropped` is set.
  virtual absl::StatusOr<v1::Evaluation> Evaluate(const Snapshot& snapshot,
                                                  const EvaluationPlan& plan,
                                                  const std::atomic<bool>& dropped) const = 0;
};

}  // namespace eligo
