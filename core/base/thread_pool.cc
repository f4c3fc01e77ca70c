#include "core/base/thread_pool.h"

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace eligo {

struct ThreadPool::Lane {
  void Run(bool spin) {
    constexpr auto kSpin = std::chrono::microseconds(200);
    std::vector<Task> batch;
    while (true) {
      if (spin && !has_tasks) {
        const auto until = std::chrono::steady_clock::now() + kSpin;
        while (!has_tasks && std::chrono::steady_clock::now() < until) std::this_thread::yield();
      }
      {
        std::unique_lock lock(mutex);
        wake.wait(lock, [this] { return stopping || !tasks.empty(); });
        if (tasks.empty()) return;
        batch.swap(tasks);
        has_tasks = false;
      }
      for (Task& task : batch) std::exchange(task, nullptr)();
      batch.clear();
    }
  }

  std::mutex mutex;
  std::condition_variable wake;
  std::vector<Task> tasks;
  std::atomic<bool> has_tasks = false;
  bool stopping = false;
  std::thread thread;
};

ThreadPool::ThreadPool(int threads, bool spin) {
  for (int i = 0; i < threads; ++i) {
    Lane& lane = *lanes_.emplace_back(std::make_unique<Lane>());
    lane.thread = std::thread([&lane, spin] { lane.Run(spin); });
  }
}

ThreadPool::~ThreadPool() {
  for (const auto& lane : lanes_) {
    const std::scoped_lock lock(lane->mutex);
    lane->stopping = true;
    lane->wake.notify_one();
  }
  for (const auto& lane : lanes_) lane->thread.join();
}

void ThreadPool::Post(int lane, Task task) {
  Lane& target = *lanes_[lane];
  {
    const std::scoped_lock lock(target.mutex);
    target.tasks.push_back(std::move(task));
  }
  // After the unlocking, so that a spinning thread does not run into the lock and sleep on it.
  target.has_tasks = true;
  target.wake.notify_one();
}

}  // namespace eligo
