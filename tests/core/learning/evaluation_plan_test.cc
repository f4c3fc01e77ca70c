#include "core/learning/evaluation_plan.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "core/learning/best.h"
#include "core/learning/tally.h"
#include "tests/core/job/jobs.h"

namespace eligo {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

// A job with `evaluation: {}` and one environment, whose episodes grow from `first` to `last`
// steps.
struct PlannedRun {
  PlannedRun(int64_t steps, double first, double last, int64_t limit) : first(first), last(last) {
    spec = JobWith("ppo: {}\nrollout: {shards: 1, envs_per_shard: 1, steps: 50}\nevaluation: {}");
    spec.mutable_env()->set_factory("task:make");
    spec.mutable_stop()->set_steps(steps);
    spec.mutable_evaluation()->set_every_steps(steps / 20);
    task.set_max_episode_steps(limit);
  }

  void Train() {
    while (!ShouldStop(spec, tally)) {
      const double done = std::min(1.0, 2.0 * tally.steps() / spec.stop().steps());
      const auto length = static_cast<int64_t>(first + (last - first) * done);
      v1::RolloutReport report;
      if (age += 50; age >= length) {
        age = 0;
        // Training's vary if they grow.
        report.add_episodes()->set_length(length - (first < last ? tally.episodes() % 2 : 0));
        report.set_episode_count(1);
      }
      CountRollout(spec.rollout(), 1, report, tally);
      if (EvaluationDue(spec, task, tally)) Evaluate(tally.steps() <= loops_until ? 1e9 : length);
    }
  }

  void Evaluate(int64_t length) {
    const EvaluationPlan plan = PlanEvaluation(spec, task, tally);
    const int64_t played = std::min(length, plan.max_episode_steps);
    v1::Evaluation evaluation;
    evaluation.set_steps(tally.steps());
    evaluation.set_episodes(std::clamp<int64_t>(plan.max_steps / played, 1, plan.episodes));
    evaluation.set_cut_episodes(played < length ? evaluation.episodes() : 0);
    evaluation.set_mean_episode_length(played);
    evaluation.set_mean_return(-1.0 * played);
    tally.set_evaluation_steps(tally.evaluation_steps() + evaluation.episodes() * played);
    CountEvaluation(evaluation, tally);
    episodes.push_back(evaluation.episodes());
  }

  void Extend(int64_t steps) {
    const v1::JobSpec before = spec;
    spec.mutable_stop()->set_steps(steps);
    ExtendEvaluations(before, spec, task, tally);
    episodes.clear();
    Train();
  }

  double first;
  double last;
  v1::JobSpec spec;
  v1::Task task;
  v1::Tally tally;
  int64_t age = 0;
  int64_t loops_until = 0;        // Up to this step, the greedy policy ends no episode.
  std::vector<int64_t> episodes;  // Of each evaluation.
};

TEST(EvaluationPlan, HasItsShareOnlyIfTheJobLeavesTheAmountOpen) {
  EXPECT_EQ(JobWith("evaluation: {sample: true}").evaluation().max_share(), 0.2);
  EXPECT_FALSE(JobWith("evaluation: {episodes: 5}").evaluation().has_max_share());
  EXPECT_FALSE(JobWith("evaluation: {every_steps: 5}").evaluation().has_max_share());
}

TEST(EvaluationPlan, KeepsToAFifthAndEndsWithAnEvaluationOfWholeEpisodes) {
  for (const int64_t steps : {5000, 10'000, 30'000, 100'000, 1'000'000}) {
    for (const auto& [first, last] : {std::pair(200, 200), {1000, 1000}, {200, 1000}, {50, 500}}) {
      for (const int64_t limit : {0, last, 1'000'000'000}) {
        SCOPED_TRACE(testing::Message() << steps << " " << first << " " << last << " " << limit);
        PlannedRun run(steps, first, last, limit);
        run.Train();
        EXPECT_LE(run.tally.evaluation_steps(), steps / 5);
        EXPECT_EQ(run.tally.last_evaluation().steps(), steps);
        EXPECT_EQ(run.tally.last_evaluation().cut_episodes(), 0);
        if (first == last || limit == last) {
          EXPECT_THAT(run.episodes, Each(run.episodes.front()));
        }
      }
    }
  }
}

TEST(EvaluationPlan, HasAsManyEvaluationsAsEpisodesInEach) {
  for (const auto& [steps, episodes, evaluations] :
       {std::tuple(5000, 2, 2), {30'000, 5, 6}, {100'000, 10, 10}, {1'000'000, 20, 20}}) {
    PlannedRun run(steps, 200, 200, 200);
    run.Train();
    EXPECT_EQ(run.episodes, std::vector<int64_t>(evaluations, episodes));
  }
}

TEST(EvaluationPlan, PlaysOneWholeEpisodeIfTheBudgetHoldsNone) {
  PlannedRun run(2000, 1000, 1000, 0);
  run.Train();
  EXPECT_THAT(run.episodes, ElementsAre(1));
  EXPECT_EQ(run.tally.evaluation_steps(), 1000);
}

TEST(EvaluationPlan, CutsAnEpisodeThatMayNeverEndAtTheBudget) {
  PlannedRun run(5000, 1e9, 1e9, 0);
  run.Train();
  EXPECT_EQ(run.tally.evaluation_steps(), 1000);
  EXPECT_EQ(run.tally.last_evaluation().cut_episodes(), 1);
}

TEST(EvaluationPlan, AGreedyPolicyThatLoopsTakesNothingFromLaterEvaluations) {
  PlannedRun run(30'000, 200, 200, 0);
  run.loops_until = 15'000;
  run.Train();
  EXPECT_THAT(run.episodes, ElementsAre(1, 1, 1, 5, 5, 5));
  EXPECT_LE(run.tally.evaluation_steps(), 6000);
}

TEST(EvaluationPlan, AScoreThatWasCutShortDoesNotStayTheBest) {
  PlannedRun run(30'000, 12'000, 12'000, 0);
  run.spec.mutable_evaluation()->clear_max_share();
  run.Train();
  EXPECT_EQ(run.tally.best().evaluation_return(), -12'000);
}

TEST(EvaluationPlan, AnExtendedJobKeepsItsEpisodesUnlessItCanAffordTwiceAsMany) {
  PlannedRun run(30'000, 200, 200, 200);
  run.Train();
  const int64_t best = run.tally.best().steps();
  run.Extend(60'000);
  EXPECT_EQ(run.episodes, std::vector<int64_t>(6, 5));
  EXPECT_EQ(run.tally.best().steps(), best);
  run.Extend(500'000);
  EXPECT_THAT(run.episodes, Each(20));
  EXPECT_GT(run.tally.best().steps(), 60'000);
  EXPECT_LE(run.tally.evaluation_steps(), 100'000);
}

}  // namespace
}  // namespace eligo
