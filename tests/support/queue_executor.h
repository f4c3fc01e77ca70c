#pragma once

#include <deque>
#include <memory>

#include "core/base/thread_pool.h"

namespace eligo {

// Keeps the tasks of all its lanes in one queue, until they are asked for.
class QueueExecutor final : public Executor, Lane {
 public:
  std::shared_ptr<Lane> OpenLane() override {
    return {std::shared_ptr<void>(), static_cast<Lane*>(this)};
  }

  void RunAll() {
    for (; !tasks_.empty(); tasks_.pop_front()) tasks_.front()();
  }

 private:
  void Post(Task task) override { tasks_.push_back(std::move(task)); }

  std::deque<Task> tasks_;
};

}  // namespace eligo
