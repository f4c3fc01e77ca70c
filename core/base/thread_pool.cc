#include "core/base/thread_pool.h"

#include <algorithm>
#include <chrono>
#include <utility>

namespace eligo {
namespace {

bool IsFree(const std::shared_ptr<ThreadLane>& lane) {
  return lane.use_count() == 1 && lane->idle();
}

}  // namespace

ThreadLane::~ThreadLane() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  has_tasks_ = true;  // Ends any spinning.
  wake_.notify_one();
  thread_.join();
}

void ThreadLane::Post(Task task) {
  {
    const std::scoped_lock lock(mutex_);
    tasks_.push_back(std::move(task));
    ++unfinished_;
  }
  // After the unlocking, so that a spinning thread does not run into the lock and sleep on it.
  has_tasks_ = true;
  wake_.notify_one();
}

void ThreadLane::Run(bool spin) {
  using Clock = std::chrono::steady_clock;
  constexpr auto kSpin = std::chrono::milliseconds(2);
  std::vector<Task> batch;
  for (bool came_soon = true;;) {
    const Clock::time_point until = Clock::now() + kSpin;
    while (spin && came_soon && !has_tasks_ && Clock::now() < until) std::this_thread::yield();
    {
      std::unique_lock lock(mutex_);
      wake_.wait(lock, [this] { return stopping_ || !tasks_.empty(); });
      if (tasks_.empty()) return;
      batch.swap(tasks_);
      has_tasks_ = false;
    }
    came_soon = Clock::now() < until;
    for (Task& task : batch) std::exchange(task, nullptr)();
    unfinished_ -= static_cast<int>(batch.size());
    batch.clear();
  }
}

ThreadPool::~ThreadPool() {
  while (!idle()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

std::shared_ptr<Lane> ThreadPool::OpenLane() {
  const std::scoped_lock lock(mutex_);
  const auto free = std::ranges::find_if(lanes_, IsFree);
  return free != lanes_.end() ? *free : lanes_.emplace_back(std::make_shared<ThreadLane>(spin_));
}

bool ThreadPool::idle() const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::all_of(lanes_, IsFree);
}

}  // namespace eligo
