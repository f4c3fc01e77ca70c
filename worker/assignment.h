// The shards that a worker holds of one job, and what it does to them.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/base/thread_pool.h"
#include "core/protocol/protocol.h"
#include "worker/collective/group.h"
#include "worker/prepared_job.h"
#include "worker/printer.h"

namespace eligo {

// `code` is the archive of `env.code`. Fails with FailedPrecondition where only this machine cannot
// run the job.
using Preparer = std::function<absl::StatusOr<std::shared_ptr<const PreparedJob>>(
    const v1::JobSpec&, const Buffer& code, const Printer&)>;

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

  Layout layout;
  std::shared_ptr<const PreparedJob> prepared;  // Null until a shard has been started.
  int job_shards = 0;
  int64_t memory_bytes = 0;
  std::map<int, Held> shards;
  std::vector<Slot> slots;
  std::atomic<bool> dropped = false;
  std::unique_ptr<Group> group;  // Null unless it has joined one.
};

// One request's work on some of an assignment's shards.
class ShardTask {
 public:
  explicit ShardTask(std::vector<int> shards) : shards_(std::move(shards)) {}
  virtual ~ShardTask() = default;

  // Ascending.
  const std::vector<int>& shards() const { return shards_; }

  // These work on shards()[position], and different positions may run at the same time. A lane
  // begins all of its positions before it runs the first.
  virtual absl::Status Begin(size_t /*position*/, const std::shared_ptr<Shard>& /*shard*/) {
    return absl::OkStatus();
  }
  virtual absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) = 0;
  // Once every position has run without error.
  virtual absl::StatusOr<ToCoordinator> Answer() = 0;

 private:
  std::vector<int> shards_;
};

// The assignment must outlive each of these tasks.

// Starts the shards of an Assign that are not kept, from its attachments.
std::unique_ptr<ShardTask> StartTask(v1::Assign assign, std::vector<Buffer> attachments,
                                     Assignment& assignment, Preparer prepare, Printer print);

std::unique_ptr<ShardTask> RoundTask(const v1::Round& round, std::vector<Buffer> weights,
                                     const Assignment& assignment);

// It takes the lane of the first shard, and leaves the shard alone.
std::unique_ptr<ShardTask> EvaluateTask(Snapshot snapshot, const Assignment& assignment);

std::unique_ptr<ShardTask> SaveTask(std::vector<int> shards);

// These answer the requests of their names. Joining waits for the other ranks.
absl::StatusOr<ToCoordinator> OpenGroup(Collective& collective);
absl::StatusOr<ToCoordinator> JoinGroup(Collective& collective, const v1::JoinGroup& join,
                                        Assignment& assignment);

// The shards that an assignment holds, ascending.
std::vector<int> ShardsOf(const Assignment& assignment);

}  // namespace eligo
