// Where a lane's time goes.
#pragma once

#include <array>
#include <chrono>
#include <mutex>
#include <utility>

namespace eligo {

enum class Phase { kEnvironment, kForward, kBackward, kDevice, kAggregation, kWaiting, kOther };
inline constexpr int kPhases = static_cast<int>(Phase::kOther) + 1;

// Times tasks that run one after another, and the waits between them. Thread-safe.
class PhaseClock {
 public:
  using Clock = std::chrono::steady_clock;
  using Times = std::array<Clock::duration, kPhases>;

  // The task begins in kOther.
  template <typename Task>
  void Run(Task& task) {
    current_ = this;
    Lap(Phase::kOther);
    task();
    Lap(Phase::kWaiting);
    current_ = nullptr;
  }

  // The thread is in this phase until it enters another. With no clock, this costs one test.
  static void Enter(Phase phase) {
    if (current_ != nullptr) current_->Lap(phase);
  }

  // Adds its times up to this moment, with the phase that is under way.
  void AddTo(Times& sums) const {
    const std::scoped_lock lock(mutex_);
    for (int phase = 0; phase < kPhases; ++phase) sums[phase] += times_[phase];
    sums[static_cast<int>(phase_)] += Clock::now() - since_;
  }

 private:
  void Lap(Phase next) {
    const std::scoped_lock lock(mutex_);
    const Clock::time_point now = Clock::now();
    times_[static_cast<int>(std::exchange(phase_, next))] += now - std::exchange(since_, now);
  }

  static inline thread_local PhaseClock* current_ = nullptr;

  mutable std::mutex mutex_;  // Guards the rest.
  Times times_{};
  Phase phase_ = Phase::kWaiting;
  Clock::time_point since_ = Clock::now();
};

}  // namespace eligo
