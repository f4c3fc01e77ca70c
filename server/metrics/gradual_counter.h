#pragma once

#include <cstdint>

#include "absl/time/time.h"

namespace eligo {

// Counts work that is reported only once it is done. What took long is counted over as long again,
// so that the counter's rate is right between two reports too. Time never goes back.
class GradualCounter {
 public:
  void Add(int64_t count, absl::Duration took, absl::Time now) {
    if (took > kAtOnce) {
      pending_ = Pending(now) + count;
      span_ = took;
      end_ = now + took;
    }
    total_ += count;
  }

  int64_t At(absl::Time now) const { return total_ - Pending(now); }

 private:
  static constexpr absl::Duration kAtOnce = absl::Seconds(1);

  int64_t Pending(absl::Time now) const {
    return now >= end_ ? 0 : static_cast<int64_t>(pending_ * absl::FDivDuration(end_ - now, span_));
  }

  int64_t total_ = 0;
  int64_t pending_ = 0;  // When the span began.
  absl::Duration span_;
  absl::Time end_ = absl::InfinitePast();
};

}  // namespace eligo
