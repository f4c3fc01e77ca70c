#pragma once

#include <cstdint>
#include <optional>

#include "absl/time/time.h"

namespace eligo {

// Finds from a job's measured speed how many workers it should have (docs/service.md). Its bits do
// not depend on that. Pure.
//
// Workers that share a job send the coordinator each update's gradient, and wait for the new
// weights. So a job starts on one. It may have twice as many if halving the time that they compute
// would more than make up for that trip, and it goes back if it then turns out to be no faster.
class Pace {
 public:
  struct Round {
    int64_t updates = 0;
    int64_t steps = 0;
    absl::Duration elapsed;    // By the coordinator's clock.
    absl::Duration computing;  // Of that, by the slowest worker's.
  };

  // A generation on so many workers took that long to start.
  void Begin(int workers, absl::Duration start);
  void Add(const Round& round);
  // Between rollouts. It goes by no measurement below `shortest`. Returns whether `most_workers`
  // has changed.
  bool Judge(int64_t steps_left, absl::Duration shortest, absl::Time now);

  int most_workers() const { return most_workers_; }
  // The least that a round of this generation has taken beside computing. Nothing before the first.
  std::optional<absl::Duration> trip() const { return trip_; }

 private:
  struct Narrower {
    int workers;
    absl::Duration step_time;
  };

  int most_workers_ = 1;
  std::optional<Narrower> narrower_;  // What it had before it was allowed more.
  absl::Duration patience_;           // Doubles with each try that does not pay.
  absl::Time next_try_ = absl::InfinitePast();

  // Of this generation.
  int workers_ = 0;
  absl::Duration start_;
  std::optional<absl::Duration> trip_;
  Round sum_;       // Since the last verdict.
  int slower_ = 0;  // Verdicts in a row that it was no faster than before.
};

}  // namespace eligo
