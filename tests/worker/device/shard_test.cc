// Rollouts on a device, against those on the CPU. The rule tests in tests/worker/algorithms hold
// them to the literal rules.
#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "core/formats/shard_state.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/devices.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"

namespace eligo {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

// A built-in task that does not say so, and is therefore stepped on the CPU.
class Disguised final : public Environment {
 public:
  static absl::StatusOr<std::unique_ptr<Environment>> Make(const v1::EnvSpec& spec,
                                                           const EnvRange& range) {
    auto disguised = std::make_unique<Disguised>();
    ELIGO_ASSIGN_OR_RETURN(disguised->inner_, MakeEnvironment(spec, range));
    return disguised;
  }

  const v1::Task& task() const override { return inner_->task(); }
  absl::Status Start(const Observations& out) override { return inner_->Start(out); }
  absl::Status Step(const Actions& actions, const Transitions& out) override {
    return inner_->Step(actions, out);
  }
  std::string Save() const override { return inner_->Save(); }
  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    return inner_->Restore(state, out, abandoned);
  }

 private:
  std::unique_ptr<Environment> inner_;
};

struct Running {
  Running(const v1::JobSpec& spec, const std::string& device,
          const EnvironmentFactory& factory = MakeEnvironment, const Buffer& state = {})
      : prepared(PrepareJob(spec, device, factory).value()),
        shard(prepared->StartShard(1, state).value()),
        snapshot{.weights = prepared->InitialWeights({}).value()} {}

  RoundResult Update() {
    RoundResult rollout = shard->Run(snapshot).value();
    EXPECT_OK(snapshot.weights.parameters.DecayAndAdd(1, rollout.gradient,
                                                      0.1 / (1 + rollout.gradient.Norm())));
    snapshot.weights.normalizer.Merge(rollout.statistics, 2);
    return rollout;
  }

  std::shared_ptr<const PreparedJob> prepared;
  std::unique_ptr<Shard> shard;
  Snapshot snapshot;
};

v1::JobSpec Job(std::string_view task, std::vector<std::string> overrides = {}) {
  overrides.insert(overrides.begin(),
                   {absl::StrCat("env={builtin: ", task, ", max_episode_steps: 19}"),
                    "rollout={shards: 2, envs_per_shard: 131, steps: 7}"});
  return TestJob(overrides);
}

void ExpectAlike(const RoundResult& actual, const RoundResult& expected) {
  TensorList error = actual.gradient;
  ASSERT_OK(error.DecayAndAdd(1, expected.gradient, -1));
  EXPECT_LT(error.Norm(), 1e-9 * expected.gradient.Norm());
  for (const auto part : {&Normalizer::observations, &Normalizer::returns}) {
    EXPECT_THAT((actual.statistics.*part).buffer().As<double>(),
                Pointwise(DoubleNear(1e-9), (expected.statistics.*part).buffer().As<double>()));
  }
  EXPECT_NEAR(FigureSum(actual, kTraceFigure) / FigureSum(expected, kTraceFigure), 1, 1e-9);
  EXPECT_EQ(actual.report.episode_count(), expected.report.episode_count());
  EXPECT_EQ(actual.report.running_steps(), expected.report.running_steps());
  ASSERT_EQ(actual.report.episodes_size(), expected.report.episodes_size());
  for (int i = 0; i < expected.report.episodes_size(); ++i) {
    EXPECT_EQ(actual.report.episodes(i).SerializeAsString(),
              expected.report.episodes(i).SerializeAsString());
  }
}

class DeviceShard : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SkipUnlessPresent(device()); }
  static std::string device() { return GetParam() + ":0"; }
};

// With parameters of 0 both backends' policies are exactly alike, and so are their choices.
TEST_P(DeviceShard, StepsEveryTaskOfChoicesToTheBitsOfAShardOnTheCpu) {
  const auto environments = [](std::string_view task, const std::string& place) {
    Running running(Job(task), place);
    std::ranges::fill(running.snapshot.weights.parameters.MutableValues<float>(), 0);
    for (int update = 0; update < 7; ++update) EXPECT_OK(running.shard->Run(running.snapshot));
    const Buffer saved = running.shard->Save(nullptr).value();
    return std::string(DecodeShardState(saved).value().sections.Take(kEnvironmentSection).value());
  };
  for (const char* task : {"Acrobot-v1", "CartPole-v1", "Maze-v0", "MountainCar-v0", "Recall-v0"}) {
    EXPECT_EQ(environments(task, device()), environments(task, "cpu")) << task;
  }
}

TEST_P(DeviceShard, LearnsTheSameWhetherItOrTheCpuStepsABuiltinTask) {
  for (const std::string_view task : BuiltinTaskNames()) {
    SCOPED_TRACE(task);
    Running there(Job(task), device());
    Running here(Job(task), device(), Disguised::Make);
    for (int update = 0; update < 7; ++update) {
      ASSERT_EQ(there.Update().gradient.buffer(), here.Update().gradient.buffer());
    }
    EXPECT_EQ(there.shard->Save(nullptr).value(), here.shard->Save(nullptr).value());
  }
}

TEST_P(DeviceShard, ReportsWhatAShardOnTheCpuDoes) {
  for (const char* task : {"CartPole-v1", "Pendulum-v1", "Maze-v0"}) {
    SCOPED_TRACE(task);
    const v1::JobSpec spec = Job(task, {"execution.precision=float64"});
    Running there(spec, device());
    Running here(spec, "cpu");
    int64_t most_episodes = 0;
    for (int update = 0; update < 4; ++update) {
      const RoundResult rollout = there.Update();
      ExpectAlike(rollout, here.Update());
      most_episodes = std::max(most_episodes, rollout.report.episode_count());
    }
    EXPECT_GT(most_episodes, std::string_view(task) == "Pendulum-v1" ? 100 : 0);
  }
}

TEST_P(DeviceShard, LeavesOutStrayReadingsAsAShardOnTheCpuDoes) {
  const EnvironmentFactory glitching = Scripted({.tamper = [](int step, const Transitions& out) {
    if (step % 3 == 0) out.next.values[1] = 3e38F;
  }});
  const v1::JobSpec spec = TestJob({"execution.precision=float64", "rollout.steps=7"});
  Running there(spec, device(), glitching);
  Running here(spec, "cpu", glitching);
  for (int update = 0; update < 4; ++update) ExpectAlike(there.Update(), here.Update());
  EXPECT_LT(there.snapshot.weights.normalizer.observations.variance()[1], 10);
}

TEST_P(DeviceShard, LeavesOutIdleStepsAsAShardOnTheCpuDoes) {
  const EnvironmentFactory idling = Scripted({.ending = [](int env, int step) {
    using enum Ending;
    constexpr std::array kCycle = {kNone, kTerminated, kIdle, kNone, kTruncated, kIdle, kIdle};
    return kCycle[(step + env) % kCycle.size()];
  }});
  const v1::JobSpec spec = TestJob({"execution.precision=float64", "rollout.steps=7"});
  Running there(spec, device(), idling);
  Running here(spec, "cpu", idling);
  for (int update = 0; update < 4; ++update) {
    const RoundResult rollout = there.Update();
    ExpectAlike(rollout, here.Update());
    EXPECT_EQ(rollout.report.episode_count(), 5 * 2);
    EXPECT_EQ(rollout.statistics.observations.count(), 5 * 4);
  }
}

TEST_P(DeviceShard, GoesOnFromMidEpisodeWithTheSameBitsAndOnTheCpu) {
  const v1::JobSpec spec =
      Job("Maze-v0", {"execution.precision=float64", "actor_critic.discount_actor=true"});
  Running first(spec, device());
  for (int update = 0; update < 4; ++update) first.Update();
  const Buffer saved = first.shard->Save(nullptr).value();
  Running again(spec, device(), MakeEnvironment, saved);
  Running here(spec, "cpu", MakeEnvironment, saved);
  again.snapshot = here.snapshot = first.snapshot;
  for (int update = 0; update < 3; ++update) {
    const RoundResult expected = first.Update();
    EXPECT_EQ(again.Update().gradient.buffer(), expected.gradient.buffer());
    ExpectAlike(here.Update(), expected);
  }
}

TEST_P(DeviceShard, TakesAMinGrusStateAndSensitivitiesToTheCpuAndBack) {
  const v1::JobSpec spec =
      Job("Recall-v0", {"execution.precision=float64", "env.options={noise: 1, delay: [9, 30]}",
                        "model={layers: {shared: [{min_gru: {size: 5}}]}}"});
  Running whole(spec, device());
  whole.Update();  // The first rollout only measures the observations.
  Buffer saved = whole.shard->Save(nullptr).value();
  for (const std::string& place : {device(), std::string("cpu"), device(), device()}) {
    Running part(spec, place, MakeEnvironment, saved);
    part.snapshot = whole.snapshot;
    ExpectAlike(part.Update(), whole.Update());
    saved = part.shard->Save(nullptr).value();
  }
}

TEST_P(DeviceShard, GivesTheSameBitsBesideOtherShards) {
  const v1::JobSpec spec = Job("Acrobot-v1");
  Running alone(spec, device());
  std::vector<Running> crowd;
  const int others = device() == "cuda:0" ? 40 : 3;  // LibTorch's own pool has 32 streams.
  crowd.reserve(others);
  for (int i = 0; i < others; ++i) crowd.emplace_back(spec, device());
  for (int update = 0; update < 3; ++update) {
    const RoundResult expected = alone.Update();
    for (Running& each : crowd) ASSERT_OK(each.shard->Begin(each.snapshot));
    for (Running& each : crowd)
      EXPECT_EQ(each.Update().gradient.buffer(), expected.gradient.buffer());
  }
}

TEST_P(DeviceShard, NamesWhereANumberIsNotFinite) {
  const auto fault = [](const Running& running) {
    return running.shard->Run(running.snapshot).status();
  };
  for (const auto& [tensor, message] :
       {std::pair("actor.0.bias",
                  "environment 131 of \"Maze-v0\", step 7: the actor's output[0] is nan"),
        {"critic.0.bias", "environment 131, step 8: the TD error is nan"}}) {
    Running running(Job("Maze-v0"), device());
    running.Update();
    TensorList& parameters = running.snapshot.weights.parameters;
    parameters.MutableValues<float>(parameters.manifest().Find(tensor).value())[0] = NAN;
    EXPECT_THAT(fault(running), FailsWith(message));
  }
  const Script script{.tamper = [](int step, const Transitions& out) {
    if (step == 2) out.next.values[4] = INFINITY;
  }};
  EXPECT_THAT(fault(Running(Job("Maze-v0"), device(), Scripted(script))),
              FailsWith("environment 132 of \"Maze-v0\", step 3: observation[1] is inf"));
}

INSTANTIATE_TEST_SUITE_P(On, DeviceShard, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace eligo
