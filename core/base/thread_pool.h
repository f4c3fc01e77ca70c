#pragma once

#include <memory>
#include <vector>

#include "absl/functional/any_invocable.h"

namespace eligo {

// Runs tasks in lanes: one after another within a lane, and lanes side by side.
class Executor {
 public:
  using Task = absl::AnyInvocable<void()>;

  virtual ~Executor() = default;
  virtual int lanes() const = 0;
  // Thread-safe. Never runs the task before it returns.
  virtual void Post(int lane, Task task) = 0;
};

// A thread per lane, so that what a lane works on stays in one core's cache.
class ThreadPool final : public Executor {
 public:
  // With `spin`, an idle thread looks for work for a moment before it sleeps: waking it would take
  // about as long as a small rollout.
  ThreadPool(int threads, bool spin);
  // Runs what has been posted, and waits for it.
  ~ThreadPool() override;

  int lanes() const override { return static_cast<int>(lanes_.size()); }
  void Post(int lane, Task task) override;

 private:
  struct Lane;
  std::vector<std::unique_ptr<Lane>> lanes_;
};

}  // namespace eligo
