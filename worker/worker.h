#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/machine.h"
#include "core/base/steady_time.h"
#include "core/base/thread_pool.h"
#include "core/protocol/protocol.h"
#include "worker/shard_task.h"
#include "worker/transcript.h"

namespace eligo {

struct WorkerOptions {
  std::string name;
  v1::Platform platform;
  int slots = 1;
  int64_t memory_bytes = 0;  // For the shards of all its jobs.
  Preparer prepare;
  bool sends_logs = false;                 // Whether the coordinator gets what environments print.
  std::shared_ptr<Collective> collective;  // Null if it cannot be in a group.
  std::function<GpuMemory()> gpu_memory;   // Empty without a GPU.
  std::function<absl::Status()> gpu_health;  // Likewise. See Gpu::health.
  std::function<void()> before_failure;      // If set, it is called before each Failure is sent.
  std::function<absl::Time()> clock = SteadyNow;
  bool tls = false;                    // Whether its connection has it.
  bool answers_at_each_point = false;  // Of the learning curve, for a coordinator in lock-step.
};

// The worker's side of one connection (proto/eligo/v1/worker.proto). It knows no transport, and all
// of its work runs on the executor. Each job has a lane of its own for each of its slots, so none
// waits behind another. One thread at a time may call it.
class Worker {
 public:
  // `send` is called from the executor's lanes, at any time until their tasks have run, even after
  // the worker is gone.
  using Sender = std::function<void(ToCoordinator)>;

  Worker(WorkerOptions options, Executor& executor, Sender send);
  // Releases every job.
  ~Worker();

  ToCoordinator Hello() const;

  // Returns at once. Welcome and Dismiss are the transport's to act on.
  void Receive(ToWorker envelope);

 private:
  struct Preparation;
  struct Reply;
  class Spreading;

  Reply ReplyTo(const v1::CoordinatorMessage& request);
  void Prepare(const ToWorker& request);
  absl::Status Assign(ToWorker& request);
  // The assignment that the request asks for, with the shards that it keeps.
  absl::StatusOr<std::shared_ptr<Assignment>> Arrange(const ToWorker& request);
  absl::Status FormGroup(const ToWorker& request);
  absl::Status Round(ToWorker& request);
  absl::Status Train(ToWorker& request);
  absl::Status Evaluate(const ToWorker& request);
  absl::Status Save(const ToWorker& request);
  void Release(const std::string& job_id);

  absl::StatusOr<std::shared_ptr<Assignment>> Find(const std::string& job_id) const;
  // Runs the task for each of its shards, on the assignment's lanes, and then its sequel.
  static void Spread(const std::shared_ptr<Assignment>& assignment, Reply reply,
                     std::unique_ptr<ShardTask> task);

  WorkerOptions options_;
  Executor& executor_;
  std::shared_ptr<const Sender> send_;
  uint64_t last_request_ = 0;
  std::map<std::string, std::shared_ptr<Assignment>> jobs_;
  std::map<std::string, std::weak_ptr<Transcript>> transcripts_;
  std::map<std::string, std::shared_ptr<Preparation>> preparations_;
};

}  // namespace eligo
