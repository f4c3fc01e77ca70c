// Where a thread's time goes.
#pragma once

#include <array>
#include <chrono>
#include <utility>

namespace eligo {

enum class Phase { kEnvironment, kForward, kBackward, kDevice, kAggregation, kWaiting, kOther };
inline constexpr int kPhases = static_cast<int>(Phase::kOther) + 1;

// While it exists, it gets the calling thread's phases, beginning with kOther. One at a time.
class PhaseClock {
 public:
  using Clock = std::chrono::steady_clock;
  using Times = std::array<Clock::duration, kPhases>;

  PhaseClock() { current_ = this; }
  PhaseClock(const PhaseClock&) = delete;
  ~PhaseClock() { current_ = nullptr; }

  // The thread is in this phase until it enters another. With no clock, this costs one test.
  static void Enter(Phase phase) {
    if (current_ != nullptr) current_->Lap(phase);
  }

  // Up to the last Enter.
  const Times& times() const { return times_; }

 private:
  void Lap(Phase next) {
    const Clock::time_point now = Clock::now();
    times_[static_cast<int>(std::exchange(phase_, next))] += now - std::exchange(since_, now);
  }

  static inline thread_local PhaseClock* current_ = nullptr;

  Times times_{};
  Phase phase_ = Phase::kOther;
  Clock::time_point since_ = Clock::now();
};

}  // namespace eligo
