#pragma once

#include <algorithm>
#include <optional>

#include "absl/time/time.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Says when a job's turn (see Claim) is over.
class TurnTimer {
 public:
  // For a job that was given its slots at that time.
  explicit TurnTimer(absl::Time placed = {}) : placed_(placed) {}

  // Called while it trains. A turn lasts for one checkpoint, or so long that starting takes a tenth
  // of the time.
  bool Over(const v1::CheckpointSpec& spec, absl::Time now) {
    const absl::Duration checkpoint = absl::Seconds(std::min(spec.every_seconds(), 10.0));
    if (!end_) end_ = now + std::clamp(9 * (now - placed_), checkpoint, absl::Minutes(10));
    return now >= *end_;
  }

 private:
  absl::Time placed_;
  std::optional<absl::Time> end_;
};

}  // namespace eligo
