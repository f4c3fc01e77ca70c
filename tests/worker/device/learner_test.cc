// Whole rollouts that a device learns from, against the Learner on the host. The rule tests in
// tests/worker/algorithms hold each of a device's gradients to the literal rules.
#include "worker/device/learner.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <mutex>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "core/learning/learner.h"
#include "google/protobuf/util/message_differencer.h"
#include "tests/support/fake_gpu/fake_library.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/devices.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/ppo/algorithm.h"
#include "worker/algorithms/prepare.h"
#include "worker/algorithms/traces/algorithm.h"

namespace eligo {
namespace {

using ::google::protobuf::util::DefaultFieldComparator;
using ::google::protobuf::util::MessageDifferencer;

struct Case {
  const char* name;
  std::vector<std::string> overrides;
  EnvironmentFactory factory = MakeEnvironment;

  v1::JobSpec Job(const std::vector<std::string>& further = {}) const {
    std::vector<std::string> all = {"rollout={shards: 3, envs_per_shard: 5, steps: 9}"};
    all.insert(all.end(), overrides.begin(), overrides.end());
    all.insert(all.end(), further.begin(), further.end());
    return TestJob(all);
  }
};

constexpr char kPpo[] = "ppo={epochs: 3, minibatches: 4}";
constexpr char kCartPole[] = "env={builtin: CartPole-v1, max_episode_steps: 13}";
constexpr char kMinGru[] = "model={layers: {shared: [{min_gru: {size: 5}}]}}";

// Its episodes are cut off more and more often.
Ending Idling(int env, int step) {
  using enum Ending;
  constexpr std::array kCycle = {kNone, kTerminated, kIdle, kNone, kTruncated, kIdle, kIdle};
  return step > 18 && env == 1 ? kTruncated : kCycle[(step + env) % kCycle.size()];
}

Script Images() {
  return {.task = DiscreteTask({2, 6, 6}, {3}), .tamper = [](int, const Transitions& out) {
            for (const std::span<float> values : {out.next.values, out.last_observations}) {
              for (float& value : values) value = std::fmod(std::floor(std::abs(value) * 99), 256);
            }
          }};
}

std::vector<Case> Cases() {
  return {
      {"seven shards", {kCartPole, kPpo, "rollout.shards=7"}},
      {"schedules",
       {"env={builtin: Pendulum-v1, max_episode_steps: 4}", kPpo,
        "ppo.clip={start: 0.2, end: 0.01, steps: 400}",
        "ppo.entropy_weight={start: 0.1, end: 0, steps: 400}",
        "ppo.held_noise={start: 1, end: 0, steps: 300}", "optimizer.critic_learning_rate=0.01"}},
      {"a rate that adapts",
       {kCartPole, kPpo, "ppo.adaptive_rate={min_kl: 0.0005, max_kl: 0.002}",
        "ppo.recompute_advantages=false"}},
      {"epochs that end early",
       {kCartPole, kPpo, "ppo.epochs=8", "ppo.target_kl=0.002", "optimizer.learning_rate=0.005"}},
      {"SGD", {kCartPole, kPpo, "optimizer={kind: sgd, max_gradient_norm: 0}", "rollout.shards=1"}},
      {"RMSProp", {"env={builtin: Maze-v0}", kPpo, "optimizer.kind=rmsprop"}},
      {"a memory", {kCartPole, kPpo, "ppo.minibatches=2", kMinGru}},
      {"mixed actions and idle steps",
       {kPpo},
       Scripted({.task = MixedTask({3}), .ending = Idling})},
      {"a memory and idle steps", {kPpo, kMinGru}, Scripted({.ending = Idling})},
      {"images, and a frozen layer",
       {kPpo,
        "model={graph: {actor: out, critic: out, nodes: ["
        "{name: seen, inputs: [observation], conv2d: {channels: 3, kernel: 2}},"
        "{name: flat, inputs: [seen], flatten: {}},"
        "{name: kept, inputs: [flat], linear: {size: 4}, frozen: true},"
        "{name: out, inputs: [kept], tanh: {}}]}}"},
       Scripted(Images())},
      {"traces", {kCartPole, "actor_critic.temperature={start: 2, end: 1, steps: 400}"}},
      {"traces with a memory",
       {kMinGru, "actor_critic={lambda_actor: 0.5, discount_actor: true}"},
       Scripted({.task = MixedTask({3}), .ending = Idling})},
  };
}

// Who applies the updates.
enum class Way : uint8_t { kHost, kDevice };

class Training {
 public:
  // With `fake_gpu`, the work of device "cpu:0" goes through the tests' CUDA.
  Training(const v1::JobSpec& spec, const EnvironmentFactory& factory, const std::string& place,
           Way way, bool fake_gpu = false)
      : job_(PrepareJob(spec, place, factory).value()), learner_(spec, Begin(spec, *job_), "test") {
    std::vector<Shard*> all;
    for (int index = 0; index < spec.rollout().shards(); ++index) {
      shards_.push_back(fake_gpu ? StartOnFakeGpu(spec, factory, index)
                                 : job_->StartShard(index, {}).value());
      all.push_back(shards_.back().get());
    }
    if (way == Way::kDevice) on_device_ = job_->LearnOnDevice(all, /*threads=*/2).value();
  }

  absl::Status Roll(int rollouts = 1) {
    for (int i = 0; i < rollouts; ++i) {
      ELIGO_ASSIGN_OR_RETURN(const Learner::Outcome outcome, on_device_ ? OnDevice() : OnHost());
      if (outcome.point) points_.push_back(*outcome.point);
    }
    return absl::OkStatus();
  }

  // Replaces the learner's state with a changed one.
  void Change(const std::function<void(Checkpoint&)>& change) {
    Checkpoint changed = state();
    change(changed);
    learner_.Replace(changed);
  }

  const Checkpoint& state() const { return learner_.state(); }
  const std::vector<v1::Progress>& points() const { return points_; }
  std::vector<Buffer> Save() const {
    std::vector<Buffer> saved;
    saved.reserve(shards_.size());
    for (const auto& shard : shards_) saved.push_back(shard->Save(nullptr).value());
    return saved;
  }

 private:
  static Checkpoint Begin(const v1::JobSpec& spec, const PreparedJob& job) {
    return Learner::Begin(spec, job.blueprint(), {}, Layout::Of(spec, job.blueprint()).value(),
                          job.InitialWeights({}).value());
  }

  std::unique_ptr<Shard> StartOnFakeGpu(const v1::JobSpec& spec, const EnvironmentFactory& factory,
                                        int index) {
    const auto setup = std::make_shared<const JobSetup>(SetupOf(spec, "cpu:0", factory));
    const Algorithm& algorithm = spec.has_ppo() ? ppo::kAlgorithm : traces::kAlgorithm;
    return device::DeviceShard::Start(setup, algorithm.recipe(*setup), index, {},
                                      [this] { return FakeLibrary::MakeQueue(pools_); })
        .value();
  }

  absl::StatusOr<Learner::Outcome> OnDevice() {
    ELIGO_ASSIGN_OR_RETURN(LearnedRollout rollout, on_device_->Run(state()));
    return learner_.Learn(std::move(rollout), 0);
  }

  absl::StatusOr<Learner::Outcome> OnHost() {
    while (true) {
      const Snapshot snapshot = {state().weights, learner_.tally().steps(),
                                 learner_.cursor().Next()};
      Batch batch = {.shards = static_cast<int>(shards_.size()),
                     .version = learner_.tally().updates()};
      for (const auto& shard : shards_) ELIGO_RETURN_IF_ERROR(shard->Begin(snapshot));
      for (int index = 0; const auto& shard : shards_) {
        ELIGO_ASSIGN_OR_RETURN(RoundResult result, shard->Run(snapshot));
        batch.sums.emplace_back(Subtree{index++}, result.gradient);
        batch.statistics.push_back(result.statistics);
        MergeReport(result.report, batch.report);
      }
      batch.figures = AddUpFigures(batch.report);
      ELIGO_ASSIGN_OR_RETURN(Learner::Outcome outcome, learner_.Learn(std::move(batch), 0));
      if (learner_.cursor().at_boundary()) return outcome;
    }
  }

  FakeLibrary::Pools pools_;
  std::shared_ptr<const PreparedJob> job_;
  Learner learner_;
  std::vector<std::unique_ptr<Shard>> shards_;
  std::unique_ptr<DeviceLearner> on_device_;
  std::vector<v1::Progress> points_;
};

// Bit-identical, if the tolerance is 0.
void ExpectAlike(const Training& actual, const Training& expected, double tolerance = 0) {
  const auto lists = [](const Checkpoint& state) {
    return std::array{state.weights.parameters, state.optimizer.first_moment,
                      state.optimizer.second_moment};
  };
  for (size_t i = 0; TensorList list : lists(actual.state())) {
    const TensorList wanted = lists(expected.state())[i++];
    if (tolerance == 0) {
      EXPECT_TRUE(list.buffer() == wanted.buffer()) << "list " << i;
    }
    ASSERT_OK(list.DecayAndAdd(1, wanted, -1));
    EXPECT_LE(list.Norm(), tolerance * wanted.Norm()) << "list " << i;
  }
  EXPECT_EQ(actual.state().optimizer.steps, expected.state().optimizer.steps);
  if (tolerance == 0) {
    EXPECT_TRUE(actual.Save() == expected.Save());
  }

  DefaultFieldComparator numbers;
  numbers.set_float_comparison(tolerance > 0 ? DefaultFieldComparator::APPROXIMATE
                                             : DefaultFieldComparator::EXACT);
  numbers.SetDefaultFractionAndMargin(tolerance, tolerance);
  numbers.set_treat_nan_as_equal(true);
  std::string differences;
  MessageDifferencer differencer;
  differencer.set_field_comparator(&numbers);
  differencer.ReportDifferencesToString(&differences);
  EXPECT_TRUE(differencer.Compare(actual.state().header.tally(), expected.state().header.tally()))
      << differences;
  ASSERT_EQ(actual.points().size(), expected.points().size());
  ASSERT_FALSE(expected.points().empty());
  for (size_t i = 0; i < expected.points().size(); ++i) {
    EXPECT_TRUE(differencer.Compare(actual.points()[i], expected.points()[i])) << differences;
  }
}

class DeviceLearning : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { SkipUnlessPresent(place()); }
  static std::string place() { return GetParam() + ":0"; }

  // Each way of training must fail alike, once its state has been spoilt.
  static void ExpectFailure(const Case& job, const std::function<void(Checkpoint&)>& spoil,
                            const std::string& message) {
    const auto failure = [&](const std::string& where, Way way) {
      Training training(job.Job({"execution.precision=float64"}), job.factory, where, way);
      EXPECT_OK(training.Roll());
      training.Change(spoil);
      return training.Roll();
    };
    const absl::Status expected = failure("cpu", Way::kHost);
    EXPECT_THAT(expected, FailsWith(message));
    EXPECT_EQ(failure(place(), Way::kHost), expected);
    EXPECT_EQ(failure(place(), Way::kDevice), expected);
  }
};

std::function<void(Checkpoint&)> Setting(const char* tensor, double value) {
  return [=](Checkpoint& state) {
    TensorList& parameters = state.weights.parameters;
    parameters.MutableValues<double>(parameters.manifest().Find(tensor).value()).back() = value;
  };
}

TEST_P(DeviceLearning, GivesTheBitsOfTheHostsLearner) {
  for (const Case& each : Cases()) {
    SCOPED_TRACE(each.name);
    Training there(each.Job(), each.factory, place(), Way::kDevice);
    Training here(each.Job(), each.factory, place(), Way::kHost);
    ASSERT_OK(there.Roll(4));
    ASSERT_OK(here.Roll(4));
    ExpectAlike(there, here);
  }
}

TEST_P(DeviceLearning, LearnsWhatTheCpuDoes) {
  for (const Case& each : Cases()) {
    SCOPED_TRACE(each.name);
    const v1::JobSpec spec = each.Job({"execution.precision=float64"});
    Training there(spec, each.factory, place(), Way::kDevice);
    Training here(spec, each.factory, "cpu", Way::kHost);
    ASSERT_OK(there.Roll(4));
    ASSERT_OK(here.Roll(4));
    ExpectAlike(there, here, 1e-8);

    const v1::Tally& tally = there.state().header.tally();
    if (spec.ppo().has_target_kl()) {
      EXPECT_THAT(tally.updates(), testing::AllOf(testing::Gt(4 * 4), testing::Lt(4 * 8 * 4)));
    }
    if (spec.ppo().has_adaptive_rate()) {
      EXPECT_NE(tally.rate_factor(), 1);
    }
  }
}

// Its sums take three passes, its shuffle has long chains, and it ends many episodes.
TEST_P(DeviceLearning, LearnsWhatTheCpuDoesFromALargeRollout) {
  const v1::JobSpec spec =
      TestJob({kCartPole, "ppo={epochs: 2, minibatches: 3}", "execution.precision=float64",
               "rollout={shards: 1, envs_per_shard: 1100, steps: 31}", "stop.steps=100000"});
  Training there(spec, MakeEnvironment, place(), Way::kDevice);
  Training here(spec, MakeEnvironment, "cpu", Way::kHost);
  ASSERT_OK(there.Roll());
  ASSERT_OK(here.Roll());
  ExpectAlike(there, here, 1e-8);
}

TEST_P(DeviceLearning, FlushesSubnormalMomentsAsTheHostDoes) {
  const Case blind = {.overrides = {kPpo, "normalize.observations=false"},
                      .factory = Scripted({.tamper = [](int, const Transitions& out) {
                        std::ranges::fill(out.next.values, 0);
                      }})};
  std::deque<Training> both;
  for (const Way way : {Way::kDevice, Way::kHost}) {
    Training& training = both.emplace_back(blind.Job(), blind.factory, place(), way);
    ASSERT_OK(training.Roll());
    training.Change([](Checkpoint& state) {
      std::ranges::fill(state.optimizer.first_moment.MutableValues<float>(), 2e-38F);
    });
    ASSERT_OK(training.Roll());
    EXPECT_THAT(training.state().optimizer.first_moment.buffer().As<float>(), testing::Contains(0));
  }
  ExpectAlike(both[0], both[1]);
}

TEST_P(DeviceLearning, SaysWhatIsNotFiniteAsTheCpuDoes) {
  for (const char* algorithm : {kPpo, "actor_critic={}"}) {
    SCOPED_TRACE(algorithm);
    const Case job = {.overrides = {kCartPole, algorithm}};
    ExpectFailure(job, Setting("actor.2.bias", INFINITY), "step 9: the actor's output[1] is inf");
    ExpectFailure(job, Setting("critic.2.bias", NAN), "step 10: the TD error is nan, from");
    ExpectFailure(job, Setting("critic.2.bias", 1e200), "the gradient of the model overflows");
  }
}

TEST_P(DeviceLearning, SaysWhichUpdateDivergedAsTheCpuDoes) {
  // This first moment makes a step that no number holds.
  ExpectFailure(
      {.overrides = {kCartPole, kPpo, "optimizer.learning_rate=0.5"}},
      [&](Checkpoint& state) {
        state.optimizer.first_moment.MutableValues<double>().back() = 1e308;
        state.optimizer.steps.back() = 1'000'000;
        state.optimizer.second_moment.MutableValues<double>().back() = 0;
      },
      "training diverged in update 13, after step 135: parameter ");
  // Here the first update succeeds, and leaves a critic whose gradient overflows.
  ExpectFailure(
      {.overrides = {kCartPole, kPpo}},
      [](Checkpoint& state) {
        state.optimizer.first_moment.MutableValues<double>().back() = 1e200;
      },
      "training diverged in update 14, after step 135: the gradient of ");
}

TEST_P(DeviceLearning, StepsShardsOnSeveralThreadsAndNamesTheLowestThatFails) {
  std::mutex mutex;
  std::set<std::thread::id> threads;
  const std::thread::id caller = std::this_thread::get_id();
  const Case job = {.overrides = {kPpo},
                    .factory = Scripted({.tamper = [&](int step, const Transitions& out) {
                      const std::scoped_lock lock(mutex);
                      threads.insert(std::this_thread::get_id());
                      if (step == 12 && std::this_thread::get_id() != caller) out.rewards[2] = NAN;
                    }})};
  Training training(job.Job(), job.factory, place(), Way::kDevice);
  ASSERT_OK(training.Roll());
  EXPECT_EQ(threads.size(), 2);
  EXPECT_THAT(training.Roll(),
              FailsWith("environment 7 of \"Scripted\", step 13: the reward is nan"));
}

INSTANTIATE_TEST_SUITE_P(On, DeviceLearning, testing::Values("cpu", "cuda"),
                         [](const auto& test) { return test.param; });

// A graph that had kept a number of the host's, or a missing wait, would give other bits.
TEST(FakeGpu, GivesTheSameBitsFromGraphsThatRunLater) {
  for (const Case& each : Cases()) {
    SCOPED_TRACE(each.name);
    Training at_once(each.Job(), each.factory, "cpu:0", Way::kDevice);
    ASSERT_OK(at_once.Roll(4));
    for (const Way way : {Way::kDevice, Way::kHost}) {
      Training later(each.Job(), each.factory, "cpu:0", way, /*fake_gpu=*/true);
      ASSERT_OK(later.Roll(4));
      ExpectAlike(later, at_once);
    }
  }
  EXPECT_EQ(fake_device.graphs, 0);
}

struct HostCalls {
  int waits;
  int launches;
  int replays;
};

// In one rollout, after so many that record the graphs.
HostCalls CallsOf(const Case& job, Way way = Way::kDevice, int before = 1) {
  Training training(job.Job(), job.factory, "cpu:0", way, /*fake_gpu=*/true);
  EXPECT_OK(training.Roll(before));
  const int graphs = fake_device.graphs;
  fake_device.waits = fake_device.launches = fake_device.replays = 0;
  EXPECT_OK(training.Roll());
  EXPECT_EQ(fake_device.graphs, graphs);
  return {fake_device.waits, fake_device.launches, fake_device.replays};
}

TEST(FakeGpu, IsWaitedForOnceARolloutAndOnceMoreForEachStepOnTheHost) {
  for (const Case& each : Cases()) {
    const bool builtin = each.Job().env().builtin() != "Scripted";
    // A rollout in which more episodes are cut off than ever before may need another graph.
    EXPECT_EQ(CallsOf(each, Way::kDevice, /*before=*/4).waits, builtin ? 1 : 1 + 9) << each.name;
  }
}

TEST(FakeGpu, ReplaysEveryStepAndUpdateOfDefaultPpo) {
  constexpr char kRollout[] = "rollout={shards: 4, envs_per_shard: 4, steps: 256}";
  const HostCalls whole =
      CallsOf({.overrides = {kCartPole, "ppo={epochs: 10, minibatches: 16}", kRollout}});
  EXPECT_EQ(whole.waits, 1);
  // Each shard's beginning, steps, end, epochs and gradients, and the optimiser's steps.
  EXPECT_EQ(whole.replays, 4 * (1 + 256 + 1 + 10 + 160) + 160);
  // Only copies are launched by themselves: five for each shard, and ten for the optimiser.
  EXPECT_EQ(whole.launches, 4 * 5 + 10);
}

TEST(FakeGpu, IsWaitedForOnceByEachShardForEachUpdateThatTheHostApplies) {
  EXPECT_EQ(CallsOf({.overrides = {kCartPole, kPpo}}, Way::kHost).waits, 3 * 12);
}

}  // namespace
}  // namespace eligo
