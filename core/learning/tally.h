// How far a job has come, and whether that is far enough.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/metrics.h"
#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

// In the learning curve, 1 where the mean return meets `stop.mean_return` but is not a fair one.
inline constexpr char kUnfairMeanFigure[] = "stop/unfair_mean";

// Whether an episode, or a whole tally, could have come from training.
bool IsSound(const v1::Episode& episode);
bool IsSound(const v1::Tally& tally);

// Counts a rollout of so many of the job's shards, and returns its steps.
int64_t CountRollout(const v1::RolloutSpec& rollout, int shards, const v1::RolloutReport& report,
                     v1::Tally& tally);

// What multiplies the scheduled learning rates.
inline double RateFactor(const v1::Tally& tally) {
  return tally.has_rate_factor() ? tally.rate_factor() : 1;
}

// Only the first reason is kept.
void MarkInexact(std::string_view reason, v1::Tally& tally);

// Over the last 100 episodes; nothing before the first.
std::optional<double> MeanReturn(const v1::Tally& tally);
std::optional<double> MeanEpisodeLength(const v1::Tally& tally);
Metrics MeanMetrics(const v1::EnvSpec& env, const v1::Tally& tally);

// Whether the mean return may stop the job or choose its best policy (docs/evaluation.md). Short
// episodes end first, so it may not while the long ones are still under way.
bool IsFairMean(const v1::RolloutSpec& rollout, const v1::Tally& tally);
// Whether that of 100 episodes meets `stop.mean_return`, fair or not.
bool MeanMeetsTarget(const v1::StopSpec& stop, const v1::Tally& tally);

// The keys of `env.metrics` that no episode has had.
std::vector<std::string> MissingMetrics(const v1::EnvSpec& env, const v1::Tally& tally);

// Whether a condition of `stop` holds.
bool ShouldStop(const v1::JobSpec& spec, const v1::Tally& tally);

// Writes the counts, and what follows from them, into a job's status.
void DescribeTally(const v1::JobSpec& spec, const v1::Tally& tally, v1::Job& job);

// A job without a curriculum is always in its last stage.
bool InLastStage(const v1::JobSpec& spec, const v1::Tally& tally);
bool StageIsOver(const v1::JobSpec& spec, const v1::Tally& tally);
void BeginNextStage(v1::Tally& tally);

}  // namespace eligo
