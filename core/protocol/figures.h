// Named numbers that an algorithm reports. They reach the learning curve, the report and the
// metrics with no code of their own, and may steer its RoundPlan.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "eligo/v1/round.pb.h"

namespace eligo {

// Of one job.
inline constexpr size_t kMaxFigures = 128;

struct Average {
  void Add(const Average& other) {
    sum += other.sum;
    count += other.count;
  }
  // NaN if nothing was counted.
  double value() const { return sum / count; }

  double sum = 0;
  double count = 0;
};

using Figures = std::map<std::string, Average, std::less<>>;

// For a shard, once for each name in a round.
void ReportFigure(std::string_view name, const Average& average, v1::RolloutReport& report);

// Adds the shards' parts in the order of the shards, so that the result has the same bits however
// they are dealt.
Figures AddUpFigures(v1::RolloutReport& report);

}  // namespace eligo
