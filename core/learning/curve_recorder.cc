#include "core/learning/curve_recorder.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/learning/tally.h"

namespace eligo {
namespace {

constexpr char kClippedFigure[] = "actions/clipped";
constexpr double kNoticedShare = 0.95;
constexpr double kStepsForNotice = 1000;

}  // namespace

bool CurveRecorder::TakePoint(const v1::Tally& tally, int64_t stop_steps) {
  if (tally.steps() < next_point_steps_ && tally.train_seconds() < next_point_seconds_) {
    return false;
  }
  const int64_t spacing = PointSpacing(stop_steps);
  next_point_steps_ = (tally.steps() / spacing + 1) * spacing;
  next_point_seconds_ = tally.train_seconds() + 1;
  return true;
}

void CurveRecorder::AddFigures(const Figures& figures) {
  for (const auto& [name, average] : figures) {
    if (figures_.size() < kMaxFigures || figures_.contains(name)) figures_[name].Add(average);
  }
}

void CurveRecorder::AddRollout(const v1::RolloutReport& report, int64_t steps) {
  for (std::vector<Average>* shares : {&clipped_, &recently_clipped_}) {
    shares->resize(report.clipped_actions_size());
    for (int i = 0; i < report.clipped_actions_size(); ++i) {
      (*shares)[i].Add(
          {static_cast<double>(report.clipped_actions(i)), static_cast<double>(steps)});
    }
  }
}

std::optional<std::string> CurveRecorder::TakeClippingNotice() {
  if (noticed_clipping_ || recently_clipped_.empty() ||
      recently_clipped_.front().count < kStepsForNotice) {
    return std::nullopt;
  }
  const std::vector<Average> shares = std::exchange(recently_clipped_, {});
  const auto worst = std::ranges::max_element(shares, {}, &Average::sum);
  if (worst->value() < kNoticedShare) return std::nullopt;
  noticed_clipping_ = true;
  return std::format(
      "continuous action {} is clipped to its bounds in {:.0f}% of the steps, where it learns "
      "nothing; unless a bound is its best value, set normalize.actions: true, or under ppo raise "
      "ppo.bound_weight",
      worst - shares.begin(), 100 * worst->value());
}

v1::Progress CurveRecorder::Point(const v1::EnvSpec& env, const v1::Tally& tally) {
  v1::Progress point;
  point.set_updates(tally.updates());
  point.set_steps(tally.steps());
  point.set_seconds(tally.train_seconds());
  point.set_episodes(tally.episodes());
  if (const std::optional<double> mean = MeanReturn(tally)) {
    point.set_mean_return(*mean);
    point.set_mean_episode_length(*MeanEpisodeLength(tally));
  }
  const auto take = [&](const char* name, double otherwise) {
    const auto figure = figures_.extract(name);
    return figure.empty() ? otherwise : figure.mapped().value();
  };
  point.set_td_error(take(kTdErrorFigure, 0));
  point.set_entropy(take(kEntropyFigure, 0));
  point.set_gradient_norm(gradient_norm_.count > 0 ? std::exchange(gradient_norm_, {}).value() : 0);
  point.set_trace_norm(std::sqrt(trace_square_ = take(kTraceFigure, trace_square_)));
  for (auto& [name, average] : figures_) {
    const double mean = std::exchange(average, {}).value();
    if (std::isfinite(mean)) (*point.mutable_figures())[name] = mean;
  }
  if (!clipped_.empty()) {
    (*point.mutable_figures())[kClippedFigure] =
        std::ranges::max(std::exchange(clipped_, {}), {}, &Average::sum).value();
  }
  for (const auto& [key, mean] : MeanMetrics(env, tally)) {
    (*point.mutable_figures())[absl::StrCat(kMetricPrefix, key)] = mean;
  }
  return point;
}

}  // namespace eligo
