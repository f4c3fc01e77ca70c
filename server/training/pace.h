#pragma once

#include <cstdint>
#include <optional>

#include "absl/time/time.h"
#include "server/queue/claim.h"

namespace eligo {

// Finds from a job's measured speed which workers it should have (docs/service.md). Its bits do not
// depend on that. Pure.
//
// Workers that share a job send the coordinator each update's gradient, and wait for the new
// weights. So a job starts on one. It may have twice as many if halving the time that they compute
// would more than make up for that trip. Whenever it gets a new worker and then turns out to be no
// faster, it goes back.
class Pace {
 public:
  struct Round {
    int64_t updates = 0;
    int64_t steps = 0;
    absl::Duration elapsed;    // By the coordinator's clock.
    absl::Duration computing;  // Of that, by the slowest worker's.
  };

  // A generation took that long to start. `would_group` if more workers would need no trips.
  void Begin(const Placement& placement, absl::Duration start, bool would_group);
  void Add(const Round& round);
  // Between rollouts: changes the reach, once it has measured for at least `shortest`.
  void Judge(int64_t steps_left, absl::Duration shortest, absl::Time now, Reach& reach);

  // The least that a round of this generation has taken beside computing. Nothing before the first.
  std::optional<absl::Duration> trip() const { return trip_; }

 private:
  struct Speed {
    Placement placement;
    absl::Duration step_time;
  };

  std::optional<Speed> latest_;
  std::optional<Speed> to_beat_;  // From before it last got a new worker.
  absl::Duration patience_;       // Doubles with each try that does not pay.
  absl::Time next_try_ = absl::InfinitePast();

  // Of this generation.
  Placement placement_;
  absl::Duration start_;
  bool would_group_ = false;
  std::optional<absl::Duration> trip_;
  Round sum_;       // Since the last verdict.
  int slower_ = 0;  // Verdicts in a row that it was no faster than before.
};

}  // namespace eligo
