#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace eligo {

// Runs tasks one after another.
class Lane {
 public:
  using Task = absl::AnyInvocable<void()>;

  virtual ~Lane() = default;
  // Thread-safe. Never runs the task before it returns.
  virtual void Post(Task task) = 0;
};

// Gives out lanes, which run side by side.
class Executor {
 public:
  virtual ~Executor() = default;
  // One that is the caller's alone, with nothing ahead in it. What is posted runs even if the lane
  // is let go. Thread-safe.
  virtual std::shared_ptr<Lane> OpenLane() = 0;
};

// A lane with a thread, so that what it works on stays in one core's cache.
class ThreadLane final : public Lane {
 public:
  // With `spin`, an idle thread looks for work for a moment before it sleeps, unless it last had to
  // wait longer. Waking it, on a core that has gone idle, takes about as long as a small rollout.
  explicit ThreadLane(bool spin = false) : thread_([this, spin] { Run(spin); }) {}
  // Runs what has been posted, and waits for it.
  ~ThreadLane() override;

  void Post(Task task) override;
  bool idle() const { return unfinished_ == 0; }

 private:
  void Run(bool spin);

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<Task> tasks_;
  std::atomic<bool> has_tasks_ = false;
  std::atomic<int> unfinished_ = 0;
  bool stopping_ = false;
  std::thread thread_;
};

// Has as many threads as lanes have been in use at once, so no work waits behind a task that hangs.
class ThreadPool final : public Executor {
 public:
  explicit ThreadPool(bool spin = false) : spin_(spin) {}
  // Waits until it is idle.
  ~ThreadPool() override;

  std::shared_ptr<Lane> OpenLane() override;
  // Whether every lane has been let go, and every task has run.
  bool idle() const;

 private:
  const bool spin_;
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<ThreadLane>> lanes_;
};

}  // namespace eligo
