#include "core/report/ranking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <ranges>
#include <string>
#include <tuple>

#include "core/learning/tally.h"
#include "core/protocol/protocol.h"

namespace eligo {
namespace {

constexpr size_t kResamples = 2000;

bool ShareATarget(std::span<const ReportedRun> runs) {
  const auto target = [](const ReportedRun& run) {
    const v1::StopSpec& stop = run.spec.stop();
    return std::tuple(stop.has_mean_return(), stop.mean_return(), stop.has_evaluation_return(),
                      stop.evaluation_return());
  };
  return std::ranges::all_of(
      runs, [&](const ReportedRun& run) { return target(run) == target(runs.front()); });
}

std::optional<double> StepsToTarget(std::span<const ReportedRun> runs, const Combination& own) {
  std::vector<double> steps;
  for (const size_t index : own.runs) {
    const ReportedRun& run = runs[index];
    if (!ReachedTarget(run)) return std::nullopt;
    steps.push_back(run.status ? static_cast<double>(run.status->steps())
                               : run.curve.points.back().steps());
  }
  return InterquartileMean(std::move(steps));
}

}  // namespace

double InterquartileMean(std::vector<double> values) {
  std::ranges::sort(values);
  const auto cut = std::ssize(values) / 4;
  return std::accumulate(values.begin() + cut, values.end() - cut, 0.0) /
         (std::ssize(values) - 2 * cut);
}

SeedScore ScoreOverSeeds(std::span<const double> values) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  std::mt19937_64 random(0);  // NOLINT(bugprone-random-generator-seed): the same each time.
  std::vector<double> means(values.size() == 1 ? 1 : kResamples);
  std::vector<double> resample(values.size());
  for (double& mean : means) {
    for (double& value : resample) value = sorted[random() % sorted.size()];
    mean = InterquartileMean(resample);
  }
  std::ranges::sort(means);
  const size_t tail = means.size() / 40;
  return {InterquartileMean(sorted), means[tail], means[means.size() - 1 - tail]};
}

std::optional<double> ScoreOfRun(const ReportedRun& run) {
  const bool evaluated = run.spec.has_evaluation();
  if (const std::optional<v1::Job>& job = run.status) {
    if (job->state() != v1::JOB_STATE_SUCCEEDED ||
        !(evaluated ? job->has_evaluation_return() : job->has_mean_return())) {
      return std::nullopt;
    }
    return evaluated ? job->evaluation_return() : job->mean_return();
  }
  if (evaluated && run.curve.columns.back() != kEvaluationColumn) return std::nullopt;
  for (const CurvePoint& point : run.curve.points | std::views::reverse) {
    const double value = evaluated ? point.back() : point.mean_return();
    if (!std::isnan(value)) return value;
  }
  return std::nullopt;
}

bool ReachedTarget(const ReportedRun& run) {
  if (run.status) return run.status->reached_target();
  if (run.curve.points.empty()) return false;
  const v1::StopSpec& stop = run.spec.stop();
  const CurvePoint& last = run.curve.points.back();
  const size_t unfair =
      std::ranges::find(run.curve.columns, kUnfairMeanFigure) - run.curve.columns.begin();
  return (stop.has_mean_return() && last.episodes() >= kEpisodeWindow &&
          (unfair >= last.size() || std::isnan(last[unfair])) &&
          last.mean_return() >= stop.mean_return()) ||
         (stop.has_evaluation_return() && run.curve.columns.back() == kEvaluationColumn &&
          last.back() >= stop.evaluation_return());
}

std::vector<Combination> RankRuns(std::span<const ReportedRun> runs) {
  std::vector<Combination> combinations;
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < runs.size(); ++i) {
    v1::JobSpec spec = runs[i].spec;
    spec.clear_seed();
    const auto [place, added] = places.emplace(FormatJob(spec), combinations.size());
    (added ? combinations.emplace_back() : combinations[place->second]).runs.push_back(i);
  }
  const bool one_target = ShareATarget(runs);
  for (Combination& combination : combinations) {
    std::vector<double> scores;
    for (const size_t run : combination.runs) {
      if (const std::optional<double> score = ScoreOfRun(runs[run])) scores.push_back(*score);
    }
    combination.unscored_runs = combination.runs.size() - scores.size();
    if (combination.unscored_runs == 0) combination.score = ScoreOverSeeds(scores);
    if (combination.score && one_target)
      combination.steps_to_target = StepsToTarget(runs, combination);
  }
  std::ranges::stable_sort(combinations, {}, [](const Combination& each) {
    return std::tuple(each.unscored_runs, each.steps_to_target.value_or(INFINITY),
                      each.score ? -each.score->value : 0);
  });
  return combinations;
}

}  // namespace eligo
