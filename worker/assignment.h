// The shards that a worker holds of one job, and its part in a group.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/base/thread_pool.h"
#include "core/learning/learner.h"
#include "core/protocol/protocol.h"
#include "worker/collective/group.h"
#include "worker/prepared_job.h"
#include "worker/printer.h"

namespace eligo {

// It needs only the files that are for shards. Fails with FailedPrecondition where only this
// machine cannot run the job.
using Preparer = std::function<absl::StatusOr<std::shared_ptr<const PreparedJob>>(
    const v1::JobSpec&, const JobFiles&, const Printer&)>;

// Lasts for one generation.
struct Assignment {
  struct Held {
    std::shared_ptr<Shard> shard;  // Null until it has been started.
    int slot = 0;                  // Where it ran before, and may still be in the cache.
  };
  struct Slot {
    std::shared_ptr<Lane> lane;
    std::atomic<int> tasks = 0;
  };

  void DropEvaluation() const {
    if (evaluation_dropped) *evaluation_dropped = true;
  }

  v1::CheckpointHeader job;  // Its spec and its blueprint.
  Layout layout;
  std::shared_ptr<const PreparedJob> prepared;  // Null until a shard has been started.
  int64_t memory_bytes = 0;
  std::map<int, Held> shards;
  std::vector<Slot> slots;
  std::atomic<bool> dropped = false;
  std::shared_ptr<std::atomic<bool>> evaluation_dropped;  // Of the last one, if any.
  std::unique_ptr<Group> group;                           // Null unless it has joined one.

  // These come with the first Train. Between two, the learner keeps only its learning curve.
  std::optional<Learner> learner;
  std::unique_ptr<DeviceLearner> device_learner;  // Null if the shards compute on the host.
};

// These answer the requests of their names. Joining waits for the other ranks.
absl::StatusOr<ToCoordinator> OpenGroup(Collective& collective);
absl::StatusOr<ToCoordinator> JoinGroup(Collective& collective, const v1::JoinGroup& join,
                                        Assignment& assignment);

// The shards that an assignment holds, ascending.
std::vector<int> ShardsOf(const Assignment& assignment);

}  // namespace eligo
