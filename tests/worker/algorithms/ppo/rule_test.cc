// Holds each of PPO's gradients against the literal form.
#include "worker/algorithms/ppo/rule.h"

#include <array>
#include <limits>
#include <set>
#include <string>
#include <vector>

#include "core/job/task.h"
#include "core/tensor/manifest_proto.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/devices.h"
#include "tests/worker/algorithms/ppo/literal_ppo.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"

namespace eligo {
namespace {

TEST(SurrogateSlope, IsZeroOnlyWhereTheRatioHasMovedFarEnoughTheGoodWay) {
  EXPECT_EQ(ppo::SurrogateSlope(1.5, 2, 0.2), 0);
  EXPECT_EQ(ppo::SurrogateSlope(0.5, -2, 0.2), 0);
  EXPECT_EQ(ppo::SurrogateSlope(1.5, -2, 0.2), -3);
  EXPECT_EQ(ppo::SurrogateSlope(0.5, 2, 0.2), 1);
  EXPECT_EQ(ppo::SurrogateSlope(1.125, 2, 0.2), 2.25);
}

struct Runner {
  const char* name;
  const char* execution;
  const char* device;
};

class PpoRule : public testing::TestWithParam<Runner> {
 protected:
  void SetUp() override { SkipUnlessPresent(GetParam().device); }

  // Three rollouts of two shards, each of 21 samples in minibatches of 5, 5, 5 and 6.
  void ExpectLiteralPpo(const v1::Task& task, std::vector<std::string> changes) {
    changes.insert(
        changes.begin(),
        {"ppo={epochs: 3, minibatches: 4, gamma: 0.9, gae_lambda: 0.8, critic_weight: 0.7}",
         "ppo.bound_weight=0.3", "ppo.clip={start: 0.2, end: 0.05, steps: 100}",
         "ppo.entropy_weight={start: 0.1, end: 0, steps: 200}", "ppo.normalize_advantages=true",
         "ppo.noise_weight={start: 0.3, end: 0.1, steps: 200}", "model.log_std=-0.05",
         "ppo.held_noise={start: 1, end: 0, steps: 150}",
         "rollout={shards: 2, envs_per_shard: 3, steps: 7}",
         absl::StrCat("execution=", GetParam().execution)});
    const v1::JobSpec spec = TestJob(changes);
    tolerance_ = spec.execution().precision() == v1::PRECISION_FLOAT64 ? 1e-10 : 1e-4;
    ASSERT_OK_AND_ASSIGN(
        const auto prepared,
        PrepareJob(spec, GetParam().device, Recording(Scripted({.task = task}), log_)));
    const std::array shards = {prepared->StartShard(0, {}).value(),
                               prepared->StartShard(1, {}).value()};
    std::vector<LiteralPpo> literal(2, {spec, task});
    Snapshot snapshot = {.weights = prepared->InitialWeights({}).value()};
    Perturb(snapshot.weights.parameters, 0.2);

    UpdateCursor rounds(spec, prepared->blueprint());
    Normalizer next = snapshot.weights.normalizer;
    while (snapshot.steps < int64_t{3} * 42 && !HasFailure()) {
      snapshot.update = rounds.Next();
      SCOPED_TRACE(absl::StrCat("step ", snapshot.steps, ", epoch ", snapshot.update.epoch,
                                ", minibatch ", snapshot.update.minibatch));
      TensorList sum = TensorList::Zeros(FromProto(prepared->blueprint().gradient()).value());
      for (const int index : {0, 1}) {
        ASSERT_OK_AND_ASSIGN(RoundResult result, shards[index]->Run(snapshot));
        CheckRound(snapshot, result, literal[index], rounds.samples());
        ASSERT_OK(sum.DecayAndAdd(1, result.gradient, 1));
        if (snapshot.update.collects()) next.Merge(result.statistics, 2);
      }
      ASSERT_OK(snapshot.weights.parameters.DecayAndAdd(1, sum, 0.25 / (1 + sum.Norm())));
      rounds.Advance({});
      if (!rounds.at_boundary()) continue;
      snapshot.weights.normalizer = next;
      snapshot.steps += 42;
    }
    EXPECT_GT(clipped_above_, 0);
    EXPECT_GT(clipped_below_, 0);
    EXPECT_EQ(overshot_ > 0, ContinuousOf(task).low_size() > 0);
    EXPECT_EQ(endings_.size(), 4);  // Of both kinds, both inside a rollout and on its last step.
  }

 private:
  void CheckRound(const Snapshot& snapshot, RoundResult& result, LiteralPpo& literal, int samples) {
    const Figures figures = AddUpFigures(result.report);
    if (snapshot.update.collects()) {
      for (const Transition& step : log_) {
        if (step.ending != Ending::kNone)
          endings_.emplace(step.ending, step.step == log_.back().step);
      }
      const LiteralPpo::Summary summary = literal.Collect(snapshot, std::exchange(log_, {}));
      EXPECT_NEAR(figures.at(kTdErrorFigure).sum, summary.td_error_sum, 21 * tolerance_);
      EXPECT_NEAR(figures.at(kEntropyFigure).sum, summary.entropy_sum, 21 * tolerance_);
      EXPECT_NEAR(figures.at("ppo/explained_variance").value(), 1 - summary.unexplained_share,
                  10 * tolerance_);
    }
    EXPECT_TRUE(log_.empty());
    const LiteralPpo::Update expected = literal.Round(snapshot);
    NamedValues gradient;
    for (int entry = 0; entry < result.gradient.manifest().entries(); ++entry) {
      gradient[result.gradient.manifest()[entry].name] = ValuesOf(result.gradient, entry);
    }
    // The critic's last bias sums a few errors of either sign, which may cancel.
    ExpectClose(gradient, expected.gradient, tolerance_, /*norm_floor=*/0.01);
    EXPECT_EQ(expected.samples, samples);
    EXPECT_EQ(figures.at("ppo/kl").count, samples);
    EXPECT_NEAR(figures.at("ppo/kl").sum, expected.divergence, samples * tolerance_);
    EXPECT_EQ(figures.at("ppo/clipped_ratios").sum, expected.far_ratios);
    clipped_above_ += expected.clipped_above;
    clipped_below_ += expected.clipped_below;
    overshot_ += expected.overshot;
  }

  std::vector<Transition> log_;
  double tolerance_ = 0;
  int clipped_above_ = 0;
  int clipped_below_ = 0;
  int overshot_ = 0;
  std::set<std::pair<Ending, bool>> endings_;
};

v1::Task BoundedAndNot() {
  v1::Task task;
  task.add_observation_shape(3);
  constexpr float kNoBound = std::numeric_limits<float>::infinity();
  for (const auto& [low, high] : {std::pair(5.0F, 9.0F), {0.25F, kNoBound}, {-1.0F, 1.0F}}) {
    task.mutable_continuous()->add_low(low);
    task.mutable_continuous()->add_high(high);
  }
  return task;
}

TEST_P(PpoRule, HoldsForOneChoice) { ExpectLiteralPpo(DiscreteTask({3}, {3}), {}); }

TEST_P(PpoRule, HoldsForSeveralChoicesWithMasks) {
  ExpectLiteralPpo(DiscreteTask({3}, {4, 2, 3}, /*masked=*/true), {});
}

TEST_P(PpoRule, HoldsForContinuousActions) { ExpectLiteralPpo(BoundedAndNot(), {}); }

TEST_P(PpoRule, HoldsForMaskedChoicesAndAmountsTogether) {
  v1::Task task = MixedTask({3});
  *task.mutable_mixed_continuous() = BoundedAndNot().continuous();
  ExpectLiteralPpo(task, {});
}

TEST_P(PpoRule, HoldsForActionsInTheEnvironmentsUnits) {
  ExpectLiteralPpo(BoundedAndNot(), {"normalize.actions=false"});
}

TEST_P(PpoRule, HoldsWithEveryOptionTurnedOff) {
  ExpectLiteralPpo(BoundedAndNot(),
                   {"ppo.bound_weight=0", "ppo.held_noise=0", "ppo.normalize_advantages=false",
                    "ppo.recompute_advantages=false",
                    "normalize={observations: false, rewards: false, actions: false}"});
}

TEST_P(PpoRule, HoldsForASharedConvolutionalTrunk) {
  ExpectLiteralPpo(DiscreteTask({2, 4, 4}, {3}, /*masked=*/true),
                   {"model={layers: {shared: [{conv2d: {channels: 3, kernel: 2}}, {tanh: {}}, "
                    "{flatten: {}}, {layer_norm: {}}]}}"});
}

TEST_P(PpoRule, HoldsForMinGrusInUnevenMinibatchesOfWholeSequences) {
  ExpectLiteralPpo(DiscreteTask({3}, {4}, /*masked=*/true),
                   {"ppo.minibatches=2",
                    "model={layers: {shared: [{linear: {size: 4}}, {min_gru: {size: 18}}], "
                    "actor: [{min_gru: {size: 2}}, tanh], critic: [{min_gru: {size: 3}}]}}"});
}

INSTANTIATE_TEST_SUITE_P(On, PpoRule,
                         testing::Values(Runner{"simd", "{backend: simd}", "cpu"},
                                         Runner{"torch", "{backend: torch}", "cpu"},
                                         Runner{"float64", "{precision: float64}", "cpu"},
                                         Runner{"device", "{precision: float64}", "cpu:0"},
                                         Runner{"cuda", "{precision: float64}", "cuda:0"}),
                         [](const auto& about) { return about.param.name; });

}  // namespace
}  // namespace eligo
