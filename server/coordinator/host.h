#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "core/base/thread_pool.h"
#include "server/coordinator/coordinator.h"
#include "server/events/job_store.h"
#include "server/events/observer.h"

namespace eligo {

// Runs a Coordinator: gives it the time, and carries out its effects. Thread-safe.
//
// An event is handled on the thread that brings it, so in `train` a worker's thread goes from a
// rollout through the update to the next rollout without waking another. The disk and large
// updates have threads of their own.
class Host {
 public:
  // Takes a message for a worker. It must not block, nor call the host.
  using Link = std::function<void(ToWorker)>;

  struct Options {
    CoordinatorSettings settings;
    int disk_threads = 1;
    std::function<void(std::string_view)> log = [](std::string_view) {};
    Observer* observer = nullptr;  // If any. It must outlive the host.
  };

  Host(JobStore& store, Options options);
  // Waits for the writes that have begun. No other call may be under way.
  ~Host();

  void Post(Event event);

  WorkerId Connect(Link link);
  // The link is not called after this returns.
  void Disconnect(WorkerId worker, std::string reason);

  std::optional<v1::Job> Status(const std::string& job_id) const;
  std::vector<v1::Worker> Workers() const;
  std::map<std::string, OwnerLoad> Owners() const;
  size_t UnfinishedJobsOf(const std::string& owner) const;

  // Checkpoints every job and starts none. Fails, naming the jobs, unless that was done within the
  // time.
  absl::Status Halt(absl::Duration patience);

  // Waits until any job's status or history has been stored since `version` was last set, or the
  // time is up, and sets it.
  void AwaitRecord(uint64_t& version, absl::Duration timeout) const;

 private:
  void CarryOut(effect::Send& send);
  void CarryOut(effect::LoadJob& load);
  void CarryOut(effect::WriteCheckpoint& write);
  void CarryOut(effect::Record& record);
  void CarryOut(effect::Compute& compute);
  void CarryOut(effect::Log& log) const { options_.log(log.text); }
  void CarryOut(effect::Learned& /*learned*/) const {}
  // Runs the work after the job's earlier work, and then posts the event that it returns.
  void UseDisk(const std::string& job_id, absl::AnyInvocable<Event()> work);
  void Tick(const std::stop_token& stop);

  JobStore& store_;
  const Options options_;

  mutable std::mutex mutex_;
  Coordinator coordinator_;
  std::unordered_map<WorkerId, Link> links_;
  WorkerId last_worker_ = 0;
  bool closed_ = false;
  struct DiskUse {
    size_t lane = 0;
    int tasks = 0;
  };
  std::unordered_map<std::string, DiskUse> disk_uses_;  // Of the jobs that have any.
  std::vector<int> disk_loads_;                         // How many tasks each lane has.

  // Apart from `mutex_`, so that watchers never contend with training.
  mutable std::mutex records_mutex_;
  mutable std::condition_variable recorded_;
  uint64_t records_ = 0;

  std::vector<ThreadLane> disk_;
  ThreadPool computing_;
  std::jthread ticker_;
};

}  // namespace eligo
