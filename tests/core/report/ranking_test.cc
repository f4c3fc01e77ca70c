#include "core/report/ranking.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>

namespace eligo {
namespace {

using ::testing::ElementsAre;

TEST(Ranking, TheInterquartileMeanLeavesOutAQuarterAtEachEnd) {
  EXPECT_EQ(InterquartileMean({7}), 7);
  EXPECT_EQ(InterquartileMean({9, 0, 3}), 4);
  EXPECT_EQ(InterquartileMean({1000, 1, 3, -50}), 2);
  EXPECT_EQ(InterquartileMean({8, 1, 2, 3, 4, 5, 6, 7, 900}), 5);
}

TEST(Ranking, TheIntervalOfThreeSeedsIsTheirRange) {
  const SeedScore score = ScoreOverSeeds(std::vector{3.0, 9.0, 0.0});
  EXPECT_THAT((std::array{score.low, score.value, score.high}), ElementsAre(0, 4, 9));
}

TEST(Ranking, TheIntervalHoldsTheTruthAboutNineteenTimesInTwenty) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::normal_distribution<double> normal;
  int held = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<double> values(20);
    for (double& value : values) value = normal(random);
    const SeedScore score = ScoreOverSeeds(values);
    held += score.low <= 0 && 0 <= score.high ? 1 : 0;
  }
  EXPECT_NEAR(held, 188, 9);
}

TEST(Ranking, ACombinationWithAFailedSeedComesAfterAllWholeOnes) {
  std::vector<ReportedRun> runs;
  const auto add = [&](const char* name, double mean_return, v1::JobState state) {
    ReportedRun& run = runs.emplace_back();
    run.spec.set_name(name);
    run.spec.set_seed(runs.size());
    run.status.emplace().set_state(state);
    run.status->set_mean_return(mean_return);
  };
  add("lucky", 900, v1::JOB_STATE_SUCCEEDED);
  add("poor", -5, v1::JOB_STATE_SUCCEEDED);
  add("good", 10, v1::JOB_STATE_SUCCEEDED);
  add("lucky", 900, v1::JOB_STATE_FAILED);
  add("good", 20, v1::JOB_STATE_SUCCEEDED);
  const std::vector<Combination> ranking = RankRuns(runs);
  ASSERT_EQ(ranking.size(), 3);
  EXPECT_THAT(ranking[0].runs, ElementsAre(2, 4));
  EXPECT_EQ(ranking[0].score.value().value, 15);
  EXPECT_THAT(ranking[1].runs, ElementsAre(1));
  EXPECT_FALSE(ranking[2].score);
}

TEST(Ranking, ThoseThatReachOneTargetComeFirstByTheirSteps) {
  std::vector<ReportedRun> runs;
  const auto add = [&](const char* name, double mean_return, int64_t steps) {
    ReportedRun& run = runs.emplace_back();
    run.spec.set_name(name);
    run.spec.mutable_stop()->set_mean_return(100);
    run.status.emplace().set_state(v1::JOB_STATE_SUCCEEDED);
    run.status->set_mean_return(mean_return);
    run.status->set_steps(steps);
    run.status->set_reached_target(mean_return >= 100);
  };
  add("uneven", 200, 10);
  add("uneven", 99, 900);
  add("slow", 103, 500);
  add("quick", 101, 200);
  const auto order = [&] {
    std::vector<std::string> names;
    for (const Combination& each : RankRuns(runs))
      names.emplace_back(runs[each.runs[0]].spec.name());
    return names;
  };
  EXPECT_THAT(order(), ElementsAre("quick", "slow", "uneven"));
  runs.back().spec.mutable_stop()->set_mean_return(50);
  EXPECT_THAT(order(), ElementsAre("uneven", "slow", "quick"));
}

}  // namespace
}  // namespace eligo
