// Which settings did best, over their seeds (docs/sweeps.md).
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/report/reported_run.h"

namespace eligo {

// The mean without the lowest and the highest quarter, each rounded down. Takes at least one value.
double InterquartileMean(std::vector<double> values);

struct SeedScore {
  double value = 0;  // An interquartile mean.
  // The middle 95% of it over resamples, which are the same each time.
  double low = 0;
  double high = 0;
};
SeedScore ScoreOverSeeds(std::span<const double> values);

// The last evaluation's return, if the job has evaluations, and else the last mean return. Nothing
// for a run that failed, or has neither.
std::optional<double> ScoreOfRun(const ReportedRun& run);

// Whether it met `stop.mean_return` or `stop.evaluation_return`.
bool ReachedTarget(const ReportedRun& run);

// Runs that differ only in their seed.
struct Combination {
  std::vector<size_t> runs;
  // Nothing unless every run has one, since those that fail are seldom a fair sample.
  std::optional<SeedScore> score;
  size_t unscored_runs = 0;
  // An interquartile mean. Nothing unless every run reached its target, and all that are ranked
  // have the same one.
  std::optional<double> steps_to_target;
};

// Best first. A run that stops at its target scores about that, so those with steps to it come
// first, by their steps. Those without a score come last, and equals stay in order.
std::vector<Combination> RankRuns(std::span<const ReportedRun> runs);

}  // namespace eligo
