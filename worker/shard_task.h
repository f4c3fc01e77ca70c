// What a worker does to the shards that it holds.
#pragma once

#include <functional>
#include <memory>
#include <variant>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/time/time.h"
#include "worker/assignment.h"

namespace eligo {

class ShardTask;

// What follows a task: the answer to its request, or the request's next task.
using Sequel = std::variant<ToCoordinator, std::unique_ptr<ShardTask>>;

// Work on some of an assignment's shards, for one request.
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
  virtual absl::Status Run(size_t /*position*/, std::shared_ptr<Shard>& /*shard*/) {
    return absl::OkStatus();
  }
  // Once every position has run without error.
  virtual absl::StatusOr<Sequel> Finish() = 0;

 private:
  std::vector<int> shards_;
};

// The assignment must outlive each of these tasks.

// Starts the shards of an Assign that are not kept, from its attachments.
std::unique_ptr<ShardTask> StartTask(v1::Assign assign, std::vector<Buffer> attachments,
                                     Assignment& assignment, Preparer prepare, Printer print);

// Computes the gradient of some shards, and hands it to `then` in the form of Gradients.
std::unique_ptr<ShardTask> GradientTask(
    std::vector<int> shards, Snapshot snapshot, const Assignment& assignment,
    absl::AnyInvocable<absl::StatusOr<Sequel>(ToCoordinator)> then);

// Does the work on the lane of the first shard.
std::unique_ptr<ShardTask> CallTask(const Assignment& assignment,
                                    absl::AnyInvocable<absl::StatusOr<Sequel>()> work);

std::unique_ptr<ShardTask> SaveTask(std::vector<int> shards, const v1::Save& save);

}  // namespace eligo
