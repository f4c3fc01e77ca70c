#include "core/learning/tally.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/job/limits.h"
#include "core/protocol/protocol.h"

namespace eligo {
namespace {

constexpr int kMostMetrics = kUnaskedMetrics + kMaxMetrics;

template <typename Field>
std::optional<double> WindowMean(const v1::Tally& tally, Field field) {
  if (tally.window().empty()) return std::nullopt;
  double sum = 0;
  for (const v1::Episode& episode : tally.window()) sum += (episode.*field)();
  return sum / tally.window_size();
}

// Whether the window's returns rise with its lengths, with a correlation above 0.9.
bool LongerIsBetter(const v1::Tally& tally) {
  const double mean_length = *MeanEpisodeLength(tally);
  const double mean_return = *MeanReturn(tally);
  double lengths = 0;
  double returns = 0;
  double both = 0;
  for (const v1::Episode& episode : tally.window()) {
    const double length = episode.length() - mean_length;
    const double total = episode.total_reward() - mean_return;
    lengths += length * length;
    returns += total * total;
    both += length * total;
  }
  return both > 0.9 * std::sqrt(lengths * returns);
}

bool ReachedTarget(const v1::JobSpec& spec, const v1::Tally& tally) {
  const v1::StopSpec& stop = spec.stop();
  return (InLastStage(spec, tally) && MeanMeetsTarget(stop, tally) &&
          IsFairMean(spec.rollout(), tally)) ||
         (stop.has_evaluation_return() && tally.has_last_evaluation() &&
          tally.last_evaluation().mean_return() >= stop.evaluation_return());
}

bool StopsWithoutTheClock(const v1::JobSpec& spec, const v1::Tally& tally) {
  const v1::StopSpec& stop = spec.stop();
  return tally.steps() >= stop.steps() || ReachedTarget(spec, tally) ||
         (stop.has_patience() && InLastStage(spec, tally) &&
          tally.evaluations_since_best() >= stop.patience());
}

bool Seen(const v1::Tally& tally, int metric) {
  return std::ranges::count(tally.seen_metrics(), metric) > 0;
}

}  // namespace

bool IsSound(const v1::Episode& episode) {
  return std::isfinite(episode.total_reward()) && episode.metrics_size() <= kMostMetrics;
}

bool IsSound(const v1::Tally& tally) {
  const auto is_count = [](int64_t count) { return count >= 0 && count < int64_t{1} << 62; };
  const auto is_metric = [](int metric) { return metric >= 0 && metric < kMostMetrics; };
  return std::ranges::all_of(
             std::array{tally.updates(), tally.steps(), tally.episodes(), tally.dropped_gradients(),
                        tally.running_steps(), tally.longest_episode(), tally.evaluation_steps(),
                        int64_t{tally.stage()}, tally.stage_began()},
             is_count) &&
         tally.window_size() <= kEpisodeWindow &&
         std::ranges::all_of(tally.window(), [](const auto& each) { return IsSound(each); }) &&
         tally.seen_metrics_size() <= kMostMetrics &&
         std::ranges::all_of(tally.seen_metrics(), is_metric) &&
         std::isfinite(tally.train_seconds()) && std::isnormal(RateFactor(tally)) &&
         RateFactor(tally) > 0;
}

int64_t CountRollout(const v1::RolloutSpec& rollout, int shards, const v1::RolloutReport& report,
                     v1::Tally& tally) {
  const int64_t steps = int64_t{shards} * rollout.envs_per_shard() * rollout.steps();
  tally.set_steps(tally.steps() + steps);
  tally.set_episodes(tally.episodes() + report.episode_count());
  // In asynchronous mode, one shard stands for all.
  tally.set_running_steps(report.running_steps() * (rollout.shards() / shards));
  for (const v1::Episode& episode : report.episodes()) {
    tally.set_longest_episode(std::max(tally.longest_episode(), episode.length()));
    for (int i = 0; i < episode.metrics_size(); ++i) {
      if (!std::isnan(episode.metrics(i)) && !Seen(tally, i)) tally.add_seen_metrics(i);
    }
  }
  auto& window = *tally.mutable_window();
  window.MergeFrom(report.episodes());
  window.DeleteSubrange(0, std::max(0, window.size() - kEpisodeWindow));
  return steps;
}

void MarkInexact(std::string_view reason, v1::Tally& tally) {
  if (tally.inexact_reason().empty()) tally.set_inexact_reason(reason);
}

std::optional<double> MeanReturn(const v1::Tally& tally) {
  return WindowMean(tally, &v1::Episode::total_reward);
}

std::optional<double> MeanEpisodeLength(const v1::Tally& tally) {
  return WindowMean(tally, &v1::Episode::length);
}

Metrics MeanMetrics(const v1::EnvSpec& env, const v1::Tally& tally) {
  if (tally.seen_metrics().empty()) return {};
  return MeanMetrics(env, tally.window(), tally.seen_metrics());
}

bool IsFairMean(const v1::RolloutSpec& rollout, const v1::Tally& tally) {
  if (tally.window_size() < kEpisodeWindow) return false;
  // All environments begin together. It takes them three or four episodes each to spread out.
  const bool settled = tally.running_steps() <= (tally.steps() - tally.stage_began()) / 4;
  // In a steady state, the mean age of the running episodes is half of squares / lengths.
  double lengths = 0;
  double squares = 0;
  for (const v1::Episode& episode : tally.window()) {
    lengths += episode.length();
    squares += 1.0 * episode.length() * episode.length();
  }
  const double age = 1.0 * tally.running_steps() / rollout.shards() / rollout.envs_per_shard();
  // Where longer is better, the missing episodes could only raise the mean.
  return (settled && age * lengths <= squares) || LongerIsBetter(tally);
}

bool InLastStage(const v1::JobSpec& spec, const v1::Tally& tally) {
  return tally.stage() + 1 >= spec.curriculum_size();
}

bool StageIsOver(const v1::JobSpec& spec, const v1::Tally& tally) {
  if (InLastStage(spec, tally)) return false;
  const v1::Stage::End& until = spec.curriculum(tally.stage()).until();
  return (until.has_steps() && tally.steps() - tally.stage_began() >= until.steps()) ||
         (until.has_mean_return() && IsFairMean(spec.rollout(), tally) &&
          MeanReturn(tally) >= until.mean_return());
}

void BeginNextStage(v1::Tally& tally) {
  tally.set_stage(tally.stage() + 1);
  tally.set_stage_began(tally.steps());
  tally.clear_window();
  tally.clear_running_steps();
  tally.clear_evaluations_since_best();
}

bool MeanMeetsTarget(const v1::StopSpec& stop, const v1::Tally& tally) {
  return stop.has_mean_return() && tally.window_size() == kEpisodeWindow &&
         *MeanReturn(tally) >= stop.mean_return();
}

std::vector<std::string> MissingMetrics(const v1::EnvSpec& env, const v1::Tally& tally) {
  const std::vector<std::string> keys = MetricKeys(env);
  std::vector<std::string> missing;
  for (int i = kUnaskedMetrics; i < std::ssize(keys); ++i) {
    if (!Seen(tally, i)) missing.push_back(keys[i]);
  }
  return missing;
}

bool ShouldStop(const v1::JobSpec& spec, const v1::Tally& tally) {
  return StopsWithoutTheClock(spec, tally) ||
         (spec.stop().has_seconds() && tally.train_seconds() >= spec.stop().seconds());
}

void DescribeTally(const v1::JobSpec& spec, const v1::Tally& tally, v1::Job& job) {
  job.set_steps(tally.steps());
  job.set_updates(tally.updates());
  job.set_episodes(tally.episodes());
  job.clear_mean_return();
  if (const std::optional<double> mean = MeanReturn(tally)) job.set_mean_return(*mean);
  job.clear_metrics();
  for (const auto& [key, mean] : MeanMetrics(spec.env(), tally))
    (*job.mutable_metrics())[key] = mean;
  job.clear_evaluation_return();
  job.clear_best_evaluation_return();
  if (tally.has_last_evaluation()) {
    job.set_evaluation_return(tally.last_evaluation().mean_return());
    job.set_best_evaluation_return(tally.best().has_evaluation_return()
                                       ? tally.best().evaluation_return()
                                       : job.evaluation_return());
  }
  job.set_stages(spec.curriculum_size());
  job.set_stage(std::min(tally.stage() + 1, job.stages()));
  job.set_evaluation_steps(tally.evaluation_steps());
  job.set_reached_target(ReachedTarget(spec, tally));
  const double seconds = tally.train_seconds();
  job.set_train_seconds(seconds);
  job.set_steps_per_second(seconds > 0 ? tally.steps() / seconds : 0);
  job.set_dropped_gradients(tally.dropped_gradients());

  job.clear_inexact_reason();
  if (!tally.inexact_reason().empty()) {
    job.set_inexact_reason(tally.inexact_reason());
  } else if (ShouldStop(spec, tally) && !StopsWithoutTheClock(spec, tally)) {
    job.set_inexact_reason("stop.seconds ended it by the clock");
  }
  job.set_bit_exact(!job.has_inexact_reason());
}

}  // namespace eligo
