// Named numbers that an algorithm reports. They reach the learning curve, the report and the
// metrics with no code of their own, and may steer its updates.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "eligo/v1/round.pb.h"

namespace eligo {

// Of one job.
inline constexpr size_t kMaxFigures = 128;

// These have columns of their own in the learning curve. The first two are over a rollout's steps,
// and the third is over environments.
inline constexpr char kTdErrorFigure[] = "rollout/td_error";  // Its magnitude.
inline constexpr char kEntropyFigure[] = "rollout/entropy";
inline constexpr char kTraceFigure[] = "traces/squared_norm";
// Under self-play, it chooses the best policy.
inline constexpr char kRatingFigure[] = "opponents/rating";

// The steps between the points of a learning curve. It also has at least one a second. A figure
// that is costly need not be measured more often.
inline int64_t PointSpacing(int64_t stop_steps) { return std::max<int64_t>(1, stop_steps / 500); }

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

// For a shard, once for each name in an update.
void ReportFigure(std::string_view name, const Average& average, v1::RolloutReport& report);

// Adds the shards' parts in the order of the shards, so that the result has the same bits however
// they are dealt.
Figures AddUpFigures(v1::RolloutReport& report);

}  // namespace eligo
