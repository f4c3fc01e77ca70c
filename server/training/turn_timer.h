#pragma once

#include <algorithm>
#include <cstdint>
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
  // of the time. The checkpoint counts from when the turn was given, so that turns end in that
  // order.
  bool Over(std::optional<uint64_t> turn, const v1::CheckpointSpec& spec, absl::Time now) {
    if (turn != turn_ || !started_) {
      // A job may get its next turn before it has let go of its slots.
      const absl::Time given = started_ ? now : placed_;
      end_ = std::max(given + absl::Seconds(std::min(spec.every_seconds(), 10.0)),
                      now + std::min(9 * (now - given), absl::Minutes(10)));
      turn_ = turn;
      started_ = true;
    }
    return turn && now > end_;
  }

 private:
  absl::Time placed_;
  bool started_ = false;
  std::optional<uint64_t> turn_;
  absl::Time end_;
};

}  // namespace eligo
