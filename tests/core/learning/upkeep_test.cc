#include "core/learning/upkeep.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/job/job_file.h"
#include "core/learning/learner.h"
#include "core/tensor/manifest_proto.h"

namespace eligo {
namespace {

using ::testing::DoubleEq;
using ::testing::ElementsAre;

// Every gradient is 1 for each sample, and the rate is 1. A rollout has 4 steps and 3 updates.
class KeptUpJob : public testing::Test {
 protected:
  enum : uint8_t { kActor, kRows, kStatistic, kTarget };

  KeptUpJob() {
    const v1::JobSpec spec = ParseJob(
                                 "{env: {builtin: Toy}, actor_critic: {}, stop: {steps: 100}, "
                                 "rollout: {envs_per_shard: 1, steps: 4},"
                                 " optimizer: {kind: sgd, learning_rate: 1, max_gradient_norm: 0}}",
                                 "job.yaml")
                                 .value();
    std::vector<TensorInfo> tensors = {{"actor", {1}},
                                       {"rows", {1, 2}, false, true},
                                       {"statistic", {1}, false, true},
                                       {"target", {1, 2}, false, true}};
    v1::Blueprint blueprint;
    blueprint.mutable_task()->add_observation_shape(1);
    *blueprint.mutable_parameters() =
        ToProto(Manifest::Create(DataType::kFloat64, tensors).value());
    tensors[kTarget].unset = true;
    *blueprint.mutable_gradient() = ToProto(Manifest::Create(DataType::kFloat64, tensors).value());
    v1::UpdatePlan& plan = *blueprint.mutable_updates();
    plan.set_epochs(3);
    plan.set_minibatches(1);
    plan.set_replayed_samples(10);
    plan.set_warm_up_steps(5);
    plan.set_actor_every(2);
    v1::Upkeep& upkeep = *plan.mutable_upkeep();
    upkeep.add_statistics(kStatistic);
    upkeep.add_unit_rows(kRows);
    upkeep.add_targets(kTarget);
    upkeep.add_sources(kRows);
    upkeep.set_target_rate(0.25);
    const Layout layout = Layout::Of(spec, blueprint).value();
    Weights weights = {TensorList::Zeros(layout.parameters), {Moments(1), Moments(1)}};
    std::ranges::copy(std::array{2.0, 3.0},
                      weights.parameters.MutableValues<double>(kRows).begin());
    learner_.emplace(Learner::Begin(spec, blueprint, {}, layout, weights));
  }

  void Update(int times) {
    for (int i = 0; i < times; ++i) {
      TensorList gradient = TensorList::Zeros(learner().state().layout.gradient);
      std::ranges::fill(gradient.MutableValues<double>(), 10);
      ASSERT_TRUE(
          learner()
              .Learn(
                  {.sums = {{{0}, gradient}}, .shards = 1, .version = learner().tally().updates()},
                  0)
              .ok());
    }
  }

  Learner& learner() { return learner_.value(); }
  std::vector<double> ValuesAt(int entry) {
    const auto values = learner().state().weights.parameters.Values<double>(entry);
    return {values.begin(), values.end()};
  }

 private:
  std::optional<Learner> learner_;
};

TEST_F(KeptUpJob, WarmsUpWithOneUpdateARolloutThatChangesNothing) {
  Update(2);
  EXPECT_EQ(learner().tally().steps(), 8);
  EXPECT_THAT(ValuesAt(kRows), ElementsAre(2, 3));
  EXPECT_THAT(ValuesAt(kTarget), ElementsAre(0, 0));
}

TEST_F(KeptUpJob, ScalesRowsAndThenMovesTheirTargets) {
  Update(3);
  EXPECT_THAT(ValuesAt(kRows), ElementsAre(DoubleEq(0.6), DoubleEq(0.8)));
  EXPECT_THAT(ValuesAt(kTarget), ElementsAre(DoubleEq(0.15), DoubleEq(0.2)));
}

TEST_F(KeptUpJob, StepsItsActorInEverySecondUpdateAcrossRollouts) {
  Update(2);
  for (const int steps : {0, 1, 1, 2, 2, 3}) {
    Update(1);
    EXPECT_THAT(ValuesAt(kActor), ElementsAre(steps));
  }
  EXPECT_THAT(ValuesAt(kStatistic), ElementsAre(6));
  EXPECT_EQ(learner().tally().steps(), 16);
}

}  // namespace
}  // namespace eligo
