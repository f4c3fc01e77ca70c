#pragma once

#include <cstdint>
#include <format>
#include <iostream>
#include <map>
#include <random>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/time/time.h"

namespace eligo::simulation {

// A simulation's only source of time and of chance, so that its seed fixes all that happens.
class Timeline {
 public:
  using Action = absl::AnyInvocable<void()>;

  explicit Timeline(uint64_t seed, bool print = false) : random_(seed), print_(print) {}

  absl::Time now() const { return now_; }

  // Actions of the same instant run in the order in which they were given.
  void At(absl::Time time, Action action) { agenda_.emplace(time, std::move(action)); }
  void After(absl::Duration delay, Action action) { At(now_ + delay, std::move(action)); }

  // Returns whether the condition came to hold within the time.
  bool RunUntil(absl::FunctionRef<bool()> condition, absl::Duration limit = absl::Minutes(5)) {
    const absl::Time end = now_ + limit;
    while (!condition()) {
      if (agenda_.empty() || agenda_.begin()->first > end) {
        now_ = end;
        return false;
      }
      auto next = agenda_.extract(agenda_.begin());
      now_ = next.key();
      digest_ = digest_ * 31 + absl::ToUnixNanos(now_);
      next.mapped()();
    }
    return true;
  }
  void RunFor(absl::Duration time) {
    RunUntil([] { return false; }, time);
  }

  // The standard fixes the engine's numbers, and not the distributions'.
  int Below(size_t count) { return static_cast<int>(random_() % count); }
  double Fraction() { return static_cast<double>(random_() >> 11) * 0x1p-53; }
  bool Chance(double probability) { return Fraction() < probability; }
  absl::Duration UpTo(absl::Duration most) { return most * Fraction(); }

  bool printing() const { return print_; }
  void Note(std::string_view text) const {
    if (!print_) return;
    std::cout << std::format("{:10.6f}  {}\n", absl::ToDoubleSeconds(now_ - absl::UnixEpoch()),
                             text);
  }

  // Of when everything so far has happened.
  uint64_t digest() const { return digest_; }

 private:
  std::mt19937_64 random_;
  const bool print_;
  absl::Time now_ = absl::UnixEpoch();
  std::multimap<absl::Time, Action> agenda_;
  uint64_t digest_ = 0;
};

}  // namespace eligo::simulation
