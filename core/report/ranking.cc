#include "core/report/ranking.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <ranges>
#include <string>

namespace eligo {
namespace {

constexpr size_t kResamples = 2000;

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

std::vector<Combination> RankRuns(std::span<const ReportedRun> runs) {
  std::vector<Combination> combinations;
  std::map<std::string, size_t> places;
  for (size_t i = 0; i < runs.size(); ++i) {
    v1::JobSpec spec = runs[i].spec;
    spec.clear_seed();
    const auto [place, added] = places.emplace(FormatJob(spec), combinations.size());
    (added ? combinations.emplace_back() : combinations[place->second]).runs.push_back(i);
  }
  for (Combination& combination : combinations) {
    std::vector<double> scores;
    for (const size_t run : combination.runs) {
      if (const std::optional<double> score = ScoreOfRun(runs[run])) scores.push_back(*score);
    }
    combination.unscored_runs = combination.runs.size() - scores.size();
    if (combination.unscored_runs == 0) combination.score = ScoreOverSeeds(scores);
  }
  std::ranges::stable_sort(combinations, {}, [](const Combination& each) {
    return std::pair(each.unscored_runs, each.score ? -each.score->value : 0);
  });
  return combinations;
}

}  // namespace eligo
