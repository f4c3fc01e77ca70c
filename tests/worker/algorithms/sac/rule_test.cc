// Holds each of SAC's gradients against the literal form.
#include <array>
#include <string>
#include <vector>

#include "core/job/job_file.h"
#include "core/tensor/manifest_proto.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/devices.h"
#include "tests/worker/algorithms/sac/literal_sac.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"

namespace eligo {
namespace {

struct SacRunner {
  const char* name;
  const char* execution;
  const char* device;
};

class SacRule : public testing::TestWithParam<SacRunner> {
 protected:
  void SetUp() override { SkipUnlessPresent(GetParam().device); }

  // Four rollouts of two shards, whose replays wrap around. All but the first have three updates.
  void ExpectLiteralSac(const v1::Task& task, std::vector<std::string> changes) {
    changes.push_back(absl::StrCat("execution=", GetParam().execution));
    constexpr std::string_view kJob = R"(
      seed: 7
      env: {builtin: Scripted}
      model: {layers: {shared: [flatten], actor: [{linear: {size: 6}}, tanh]}}
      sac: {gamma: 0.9, updates_per_step: 0.07, replay_steps: 80, batch_size: 22, warm_up_steps: 1,
            critic_hidden: [19, 5], atoms: 11, target_entropy: -0.7, target_entropy_share: 0.4}
      rollout: {shards: 2, envs_per_shard: 3, steps: 7}
      stop: {steps: 1000})";
    ASSERT_OK_AND_ASSIGN(const v1::JobSpec spec, ParseJob(kJob, "job.yaml", changes));
    tolerance_ = spec.execution().precision() == v1::PRECISION_FLOAT64 ? 1e-10 : 1e-4;
    ASSERT_OK_AND_ASSIGN(
        const auto prepared,
        PrepareJob(spec, GetParam().device, Recording(Scripted({.task = task}), log_)));
    const std::array shards = {prepared->StartShard(0, {}).value(),
                               prepared->StartShard(1, {}).value()};
    std::vector<LiteralSac> literal(2, {spec, task});
    Snapshot snapshot = {.weights = prepared->InitialWeights({}).value()};
    Perturb(snapshot.weights.parameters, 0.2);

    for (int rollout = 0; rollout < 4; ++rollout, snapshot.steps += 42) {
      Normalizer next = snapshot.weights.normalizer;
      for (int epoch = 0; epoch < (rollout == 0 ? 1 : 3) && !HasFailure(); ++epoch) {
        SCOPED_TRACE(absl::StrCat("rollout ", rollout, ", update ", epoch));
        snapshot.update = {epoch};
        TensorList sum = TensorList::Zeros(FromProto(prepared->blueprint().gradient()).value());
        for (const int index : {0, 1}) {
          ASSERT_OK_AND_ASSIGN(RoundResult result, shards[index]->Run(snapshot));
          if (epoch == 0) {
            CheckLargest(result.statistics.returns, literal[index]);
            next.Merge(result.statistics, 2);
          }
          if (rollout > 0) CheckUpdate(result, literal[index].Learn(snapshot, 3 * rollout + epoch));
          ASSERT_OK(sum.Add(result.gradient));
        }
        EXPECT_EQ(sum.Norm() == 0, rollout == 0);
        ASSERT_OK(snapshot.weights.parameters.DecayAndAdd(1, sum, 0.25 / (1 + sum.Norm())));
      }
      snapshot.weights.normalizer = next;
    }
    EXPECT_GT(terminated_, 0);
    EXPECT_GT(truncated_, 0);
  }

 private:
  void CheckLargest(const Moments& returns, LiteralSac& literal) {
    const double largest = literal.Collect(std::exchange(log_, {}));
    if (returns.width() > 0) {
      EXPECT_NEAR(returns.mean()[1], largest, 1e-9);
    }
  }

  void CheckUpdate(RoundResult& result, const LiteralSac::Update& expected) {
    NamedValues gradient;
    const Manifest& manifest = result.gradient.manifest();
    for (int entry = 0; entry < manifest.entries(); ++entry) {
      EXPECT_EQ(manifest[entry].unset, manifest[entry].name.starts_with("target."));
      if (!manifest[entry].unset) gradient[manifest[entry].name] = ValuesOf(result.gradient, entry);
    }
    ExpectClose(gradient, expected.gradient, tolerance_, /*norm_floor=*/0.01);
    EXPECT_NEAR(AddUpFigures(result.report)["sac/clipped_targets"].sum, expected.outside,
                11 * tolerance_);
    terminated_ += expected.terminated;
    truncated_ += expected.truncated;
  }

  std::vector<Transition> log_;
  double tolerance_ = 0;
  int terminated_ = 0;
  int truncated_ = 0;
};

// The second is a constant.
v1::ContinuousActions SymmetricBounds() {
  v1::ContinuousActions box;
  for (const auto& [low, high] : {std::pair(-2.0F, 2.0F), {3.0F, 3.0F}, {-1.0F, 1.0F}}) {
    box.add_low(low);
    box.add_high(high);
  }
  return box;
}

v1::Task SoftContinuousTask() {
  v1::Task task = DiscreteTask({2, 2}, {});
  *task.mutable_continuous() = SymmetricBounds();
  return task;
}

v1::Task SoftMixedTask(std::initializer_list<int> sizes) {
  v1::Task task = DiscreteTask({3}, sizes, /*masked=*/true);
  *task.mutable_mixed_continuous() = SymmetricBounds();
  return task;
}

constexpr char kSharedTrunk[] =
    "model.layers={shared: [flatten, {linear: {size: 5}}, tanh], actor: [{linear: {size: 6}}, "
    "tanh], "
    "critic: [{linear: {size: 4}}]}";

TEST_P(SacRule, HoldsForContinuousActions) { ExpectLiteralSac(SoftContinuousTask(), {}); }

TEST_P(SacRule, HoldsForOneChoiceWithMasks) {
  ExpectLiteralSac(DiscreteTask({3}, {4}, /*masked=*/true), {"sac.actor_every=1"});
}

TEST_P(SacRule, HoldsForMixedActionsAndASharedTrunk) {
  ExpectLiteralSac(SoftMixedTask({3, 2, 4}), {kSharedTrunk});
}

TEST_P(SacRule, HoldsForPlainCritics) {
  const std::vector<std::string> plain = {"sac.atoms=1", "sac.batch_norm=false",
                                          "normalize.rewards=false"};
  ExpectLiteralSac(SoftContinuousTask(), plain);
  ExpectLiteralSac(SoftMixedTask({3}), {kSharedTrunk, plain[0], plain[1]});
}

INSTANTIATE_TEST_SUITE_P(On, SacRule,
                         testing::Values(SacRunner{"simd", "{backend: simd}", "cpu"},
                                         SacRunner{"torch", "{backend: torch}", "cpu"},
                                         SacRunner{"float64", "{precision: float64}", "cpu"},
                                         SacRunner{"device", "{precision: float64}", "cpu:0"},
                                         SacRunner{"cuda", "{precision: float64}", "cuda:0"}),
                         [](const auto& about) { return about.param.name; });

}  // namespace
}  // namespace eligo
