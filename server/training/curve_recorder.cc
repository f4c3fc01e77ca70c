#include "server/training/curve_recorder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "server/training/tally.h"

namespace eligo {
namespace {

// The learning curve has this many points over `stop.steps`, and at least one a second.
constexpr int64_t kCurvePoints = 500;

}  // namespace

bool CurveRecorder::TakePoint(const v1::Tally& tally, int64_t stop_steps) {
  if (tally.steps() < next_point_steps_ && tally.train_seconds() < next_point_seconds_) {
    return false;
  }
  const int64_t spacing = std::max<int64_t>(1, stop_steps / kCurvePoints);
  next_point_steps_ = (tally.steps() / spacing + 1) * spacing;
  next_point_seconds_ = tally.train_seconds() + 1;
  return true;
}

void CurveRecorder::AddFigures(const Figures& figures) {
  for (const auto& [name, average] : figures) {
    if (figures_.size() < kMaxFigures || figures_.contains(name)) figures_[name].Add(average);
  }
}

void CurveRecorder::AddRollout(const v1::RolloutReport& report, int64_t steps, int64_t envs) {
  td_error_.Add({report.td_error_sum(), static_cast<double>(steps)});
  entropy_.Add({report.entropy_sum(), static_cast<double>(steps)});
  if (report.has_trace_square_sum()) trace_norm_ = std::sqrt(report.trace_square_sum() / envs);
}

v1::Progress CurveRecorder::Point(const v1::Tally& tally) {
  v1::Progress point;
  point.set_updates(tally.updates());
  point.set_steps(tally.steps());
  point.set_seconds(tally.train_seconds());
  point.set_episodes(tally.episodes());
  if (const std::optional<double> mean = MeanReturn(tally)) {
    point.set_mean_return(*mean);
    point.set_mean_episode_length(*MeanEpisodeLength(tally));
  }
  const auto take = [](Average& average) {
    return average.count > 0 ? std::exchange(average, {}).value() : 0;
  };
  point.set_td_error(take(td_error_));
  point.set_entropy(take(entropy_));
  point.set_gradient_norm(take(gradient_norm_));
  point.set_trace_norm(trace_norm_);
  for (auto& [name, average] : figures_) {
    const double mean = std::exchange(average, {}).value();
    if (std::isfinite(mean)) (*point.mutable_figures())[name] = mean;
  }
  return point;
}

}  // namespace eligo
