#include "server/training/tally.h"

#include <algorithm>

#include "core/protocol/protocol.h"

namespace eligo {
namespace {

template <typename Field>
std::optional<double> WindowMean(const v1::Tally& tally, Field field) {
  if (tally.window().empty()) return std::nullopt;
  double sum = 0;
  for (const v1::Episode& episode : tally.window()) sum += (episode.*field)();
  return sum / tally.window_size();
}

bool ReachedTarget(const v1::StopSpec& stop, const v1::Tally& tally) {
  return stop.has_mean_return() && tally.window_size() == kEpisodeWindow &&
         *MeanReturn(tally) >= stop.mean_return();
}

}  // namespace

void CountRollout(int64_t steps, const v1::RolloutReport& report, v1::Tally& tally) {
  tally.set_steps(tally.steps() + steps);
  tally.set_episodes(tally.episodes() + report.episode_count());
  auto& window = *tally.mutable_window();
  window.MergeFrom(report.episodes());
  window.DeleteSubrange(0, std::max(0, window.size() - kEpisodeWindow));
}

std::optional<double> MeanReturn(const v1::Tally& tally) {
  return WindowMean(tally, &v1::Episode::total_reward);
}

std::optional<double> MeanEpisodeLength(const v1::Tally& tally) {
  return WindowMean(tally, &v1::Episode::length);
}

bool ShouldStop(const v1::StopSpec& stop, const v1::Tally& tally) {
  return tally.steps() >= stop.steps() || ReachedTarget(stop, tally) ||
         (stop.has_seconds() && tally.train_seconds() >= stop.seconds());
}

void DescribeTally(const v1::StopSpec& stop, const v1::Tally& tally, v1::Job& job) {
  job.set_steps(tally.steps());
  job.set_updates(tally.updates());
  job.set_episodes(tally.episodes());
  job.clear_mean_return();
  if (const std::optional<double> mean = MeanReturn(tally)) job.set_mean_return(*mean);
  job.set_reached_target(ReachedTarget(stop, tally));
  const double seconds = tally.train_seconds();
  job.set_train_seconds(seconds);
  job.set_steps_per_second(seconds > 0 ? tally.steps() / seconds : 0);
  job.set_dropped_gradients(tally.dropped_gradients());

  job.clear_inexact_reason();
  if (!tally.inexact_reason().empty()) {
    job.set_inexact_reason(tally.inexact_reason());
  } else if (ShouldStop(stop, tally) && tally.steps() < stop.steps() &&
             !ReachedTarget(stop, tally)) {
    job.set_inexact_reason("stop.seconds ended it by the clock");
  }
  job.set_bit_exact(!job.has_inexact_reason());
}

}  // namespace eligo
