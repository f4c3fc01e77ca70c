#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "tests/support/status.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"
#include "worker/prepared_job.h"

namespace eligo {
namespace {

using ::testing::DoubleEq;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;

// One shard, trained by plain SGD.
struct Trainer {
  explicit Trainer(const std::vector<std::string>& overrides, const Script& script = {},
                   int index = 0)
      : Trainer(PrepareJob(TestJob(overrides), "cpu", Scripted(script)).value(), index) {}
  Trainer(const std::shared_ptr<const PreparedJob>& prepared, int index)
      : prepared(prepared),
        shard(prepared->StartShard(index, {}).value()),
        snapshot{.weights = prepared->InitialWeights({}).value()} {}

  RoundResult Update(double learning_rate = 0.01) {
    RoundResult rollout = shard->Run(snapshot).value();
    EXPECT_OK(snapshot.weights.parameters.DecayAndAdd(1, rollout.gradient, learning_rate));
    snapshot.weights.normalizer.Merge(rollout.statistics, 2);
    return rollout;
  }

  std::span<float> Parameter(std::string_view name) {
    TensorList& parameters = snapshot.weights.parameters;
    return parameters.MutableValues<float>(parameters.manifest().Find(name).value());
  }

  std::shared_ptr<const PreparedJob> prepared;
  std::unique_ptr<Shard> shard;
  Snapshot snapshot;
};

Script EndingAt(int last_step, Ending ending) {
  return {.ending = [=](int, int step) { return step == last_step ? ending : Ending::kNone; }};
}

// With V(s) = s[0] + b, the gradient of b. Every reward is 1 and every s[0] is 0, but for the last
// of an episode, which is 100, and the first of the next, which is 7. The episode is two steps of a
// rollout of three, γ is 0.5 and λ is 1.
double CriticBiasGradient(Ending ending) {
  Script script;
  script.tamper = [](int step, const Transitions& out) {
    out.rewards[0] = 1;
    out.last_observations[0] = 100;
    out.next.values[0] = step == 4 ? 7 : 0;
  };
  script.ending = [=](int, int step) {
    return step == 2 ? Ending::kTerminated : step == 4 ? ending : Ending::kNone;
  };
  Trainer trainer({"model.mlp.hidden=[]", "rollout={envs_per_shard: 1, steps: 3}",
                   "normalize={observations: false, rewards: false}",
                   "actor_critic={gamma: 0.5, lambda_critic: 1}"},
                  script);
  std::ranges::copy(std::array{1, 0, 0}, trainer.Parameter("critic.0.weight").begin());
  trainer.Update(/*learning_rate=*/0);
  const TensorList gradient = trainer.Update().gradient;
  return gradient.Values<float>(gradient.manifest().Find("critic.0.bias").value()).front();
}

// The traces of b are 1, 1.5 and, in the new episode, 1 again.
TEST(Shard, BootstrapsATimeLimitFromTheEpisodesLastObservation) {
  EXPECT_EQ(CriticBiasGradient(Ending::kTruncated), 1 * 1 + (1 + 0.5 * 100) * 1.5 + (1 - 7) * 1);
}

TEST(Shard, DoesNotBootstrapATermination) {
  EXPECT_EQ(CriticBiasGradient(Ending::kTerminated), 1 * 1 + 1 * 1.5 + (1 - 7) * 1);
}

TEST(Shard, TreatsATerminationOnTheLimitsOwnStepAsATermination) {
  const auto last_update = [](int limit) {
    Trainer trainer(PrepareJob(TestJob({"env={builtin: CartPole-v1}",
                                        absl::StrCat("env.max_episode_steps=", limit),
                                        "rollout={envs_per_shard: 1, steps: 1}"}))
                        .value(),
                    0);
    RoundResult rollout;
    while (rollout.report.episode_count() == 0) rollout = trainer.Update();
    return rollout;
  };
  const RoundResult unlimited = last_update(500);
  const int length = unlimited.report.episodes(0).length();
  ASSERT_LT(length, 500);
  EXPECT_EQ(last_update(length).gradient.buffer(), unlimited.gradient.buffer());
}

// The one environment's episode is abandoned just where that of the other shard ends.
TEST(Shard, ForgetsTheStateAndSensitivitiesOfAnAbandonedEpisode) {
  const std::vector<std::string> job = {"model={layers: {shared: [{min_gru: {size: 3}}]}}",
                                        "rollout.envs_per_shard=1"};
  Script endless = EndingAt(-1, Ending::kNone);
  endless.abandoned = {0};
  Trainer cut(job, endless);
  Trainer ended(job, EndingAt(3, Ending::kTerminated));
  cut.Update();
  ended.Update();
  cut.shard = cut.prepared->StartShard(0, cut.shard->Save(nullptr).value()).value();
  cut.snapshot = ended.snapshot;
  EXPECT_EQ(cut.Update().gradient.buffer(), ended.Update().gradient.buffer());
}

TEST(Shard, LearnsWithOneEnvironmentAndOneStep) {
  // The reward is half the action's index, plus noise.
  Trainer trainer(
      {"rollout={envs_per_shard: 1, steps: 1}", "model.mlp.hidden=[]", "actor_critic.gamma=0"});
  for (int update = 0; update < 2000; ++update) {
    ASSERT_EQ(trainer.Update().gradient.FindNonFinite(), std::nullopt);
  }
  const std::span<const float> bias = trainer.Parameter("actor.0.bias");
  EXPECT_GT(bias[2], std::max(bias[0], bias[1]) + 1);
}

TEST(Shard, DiffersFromTheOtherShardsOfItsJob) {
  const auto prepared =
      PrepareJob(TestJob({"env={builtin: CartPole-v1}", "rollout.steps=60"})).value();
  const auto lengths = [&](int index) {
    std::vector<int64_t> result;
    const RoundResult rollout = Trainer(prepared, index).Update();
    for (const v1::Episode& episode : rollout.report.episodes()) result.push_back(episode.length());
    return result;
  };
  EXPECT_EQ(lengths(0), lengths(0));
  EXPECT_NE(lengths(0), lengths(1));
}

TEST(Shard, DrawsOptionsAsOftenAsTheirProbabilitiesSay) {
  Script script;
  std::array<double, 3> shares = {};
  constexpr int kDraws = 20000;
  script.ending = [](int, int) { return Ending::kNone; };
  script.watch = [&](const Actions& actions) {
    for (const int action : actions.discrete) shares.at(action) += 1.0 / kDraws;
  };
  Trainer trainer({"model.mlp.hidden=[]", "rollout={envs_per_shard: 100, steps: 200}",
                   "actor_critic.temperature=2"},
                  script);
  std::ranges::fill(trainer.Parameter("actor.0.weight"), 0);
  std::ranges::transform(std::array{0.1, 0.6, 0.3}, trainer.Parameter("actor.0.bias").begin(),
                         [](double p) { return 2 * std::log(p); });
  trainer.Update();
  EXPECT_THAT(shares,
              ElementsAre(DoubleNear(0.1, 0.01), DoubleNear(0.6, 0.01), DoubleNear(0.3, 0.01)));
}

TEST(Shard, KeepsContinuousActionsFiniteAndWithinBounds) {
  std::vector<float> seen;
  Trainer trainer({}, {.task = ContinuousTask({3}), .watch = [&](const Actions& actions) {
                         seen.insert(seen.end(), actions.continuous.begin(),
                                     actions.continuous.end());
                       }});
  std::ranges::fill(trainer.Parameter("actor.log_std"), 200);
  trainer.Update();
  EXPECT_THAT(seen, Each(testing::AnyOf(-1, 1, std::numeric_limits<float>::max())));
  EXPECT_THAT(seen, testing::Contains(std::numeric_limits<float>::max()));
}

TEST(Shard, ReportsRawEpisodesAndTheMomentsOfItsRollout) {
  Script script = EndingAt(2, Ending::kTruncated);
  script.tamper = [](int step, const Transitions& out) {
    std::ranges::fill(out.rewards, 40);
    std::ranges::fill(out.next.values, step);
  };
  Trainer trainer({"rollout={shards: 2, envs_per_shard: 2, steps: 2}", "actor_critic.gamma=0.5"},
                  script, 1);
  EXPECT_EQ(trainer.Update().report.episode_count(), 0);
  const RoundResult rollout = trainer.Update();
  ASSERT_EQ(rollout.report.episodes_size(), 2);
  const v1::Episode& episode = rollout.report.episodes(1);
  EXPECT_EQ(std::tuple(episode.step(), episode.env(), episode.total_reward(), episode.length()),
            std::tuple(0, 3, 120, 3));
  // The observations acted on are 1 and 2, and the discounted returns 70 and then 40 afresh.
  EXPECT_EQ(rollout.statistics.observations.count(), 4);
  EXPECT_THAT(rollout.statistics.observations.mean(), Each(1.5));
  EXPECT_THAT(rollout.statistics.returns.mean(), ElementsAre(55));
  EXPECT_THAT(rollout.statistics.returns.variance(), ElementsAre(DoubleEq(225)));
}

TEST(Shard, ReportsOnlyTheLastHundredEpisodes) {
  const RoundResult rollout = Trainer({"rollout={envs_per_shard: 7, steps: 20}"},
                                      {.ending = [](int, int) { return Ending::kTerminated; }})
                                  .Update();
  EXPECT_EQ(rollout.report.episode_count(), 140);
  ASSERT_EQ(rollout.report.episodes_size(), 100);
  EXPECT_EQ(rollout.report.episodes(0).step() * int64_t{7} + rollout.report.episodes(0).env(), 40);
}

absl::Status RunWithFault(const std::function<void(const Transitions&)>& fault) {
  Script script = EndingAt(2, Ending::kTerminated);
  script.task = DiscreteTask({3}, {2, 2}, /*masked=*/true);
  script.tamper = [&](int step, const Transitions& out) {
    if (step == 2) fault(out);
  };
  const Trainer trainer({"normalize.rewards=false"}, script, 1);
  return trainer.shard->Run(trainer.snapshot).status();
}

TEST(Shard, NamesTheEnvironmentStepAndIndexOfAFault) {
  EXPECT_THAT(RunWithFault([](auto& out) { out.next.values[7] = NAN; }),
              FailsWith(R"(environment 7 of "Scripted", step 3: observation[1] is nan)"));
  EXPECT_THAT(RunWithFault([](auto& out) { out.last_observations[5] = -INFINITY; }),
              FailsWith(R"(environment 6 of "Scripted", step 3: observation[2] is -inf)"));
  EXPECT_THAT(RunWithFault([](auto& out) { out.rewards[4] = INFINITY; }),
              FailsWith(R"(environment 9 of "Scripted", step 3: the reward is inf)"));
  EXPECT_THAT(RunWithFault([](auto& out) { out.rewards[4] = 1e300; }),
              FailsWith("environment 9, step 3: the TD error is inf, from the reward 1e+300"));
  EXPECT_THAT(RunWithFault([](auto& out) { out.next.masks[6] = out.next.masks[7] = 0; }),
              FailsWith(R"(environment 6 of "Scripted", step 3: the action mask allows no option )"
                        "of choice 1"));
}

TEST(Shard, NamesAnActorOutputThatIsNotFinite) {
  Trainer trainer({});
  trainer.Parameter("actor.2.bias")[1] = INFINITY;
  EXPECT_THAT(trainer.shard->Run(trainer.snapshot), FailsWith("the actor's output[1] is inf"));
}

TEST(Shard, RefusesASnapshotOfAnotherJob) {
  const Trainer trainer({});
  EXPECT_THAT(trainer.shard->Run(Trainer({"model.mlp.hidden=[5, 6]"}).snapshot),
              FailsWith(R"("actor.0.weight" [5, 3])"));
  EXPECT_THAT(trainer.shard->Run(Trainer({"normalize.observations=false"}).snapshot),
              FailsWith("the normaliser has statistics of 0 observed values"));
}

TEST(SavedShard, GoesOnFromMidEpisodeWithTheSameBitsOnAnyThread) {
  for (const char* execution : {"{backend: simd}", "{backend: torch}", "{precision: float64}"}) {
    for (const v1::Task& task : {DiscreteTask({3}, {3, 2}, /*masked=*/true), ContinuousTask({3})}) {
      const std::vector<std::string> job = {
          absl::StrCat("execution=", execution),
          "actor_critic={discount_actor: true, lambda_actor: 0.5}"};
      Trainer original(job, {.task = task}, 1);
      original.Update();
      ASSERT_GT(FigureSum(original.Update(), kTraceFigure), 0);
      Trainer resumed(job, {.task = task}, 1);
      resumed.snapshot = original.snapshot;
      ASSERT_OK_AND_ASSIGN(resumed.shard,
                           resumed.prepared->StartShard(1, original.shard->Save(nullptr).value()));
      for (int update = 0; update < 3; ++update) {
        const RoundResult expected = original.Update();
        RoundResult actual;
        std::thread([&] { actual = resumed.Update(); }).join();
        EXPECT_EQ(actual.gradient.buffer(), expected.gradient.buffer()) << execution;
        EXPECT_EQ(actual.statistics.returns.buffer(), expected.statistics.returns.buffer());
        EXPECT_EQ(actual.report.SerializeAsString(), expected.report.SerializeAsString());
      }
      EXPECT_EQ(resumed.shard->Save(nullptr).value(), original.shard->Save(nullptr).value());
    }
  }
}

TEST(SavedShard, MovesBetweenBackendsUnchanged) {
  Trainer simd({"execution.backend=simd"});
  simd.Update();
  const Buffer saved = simd.shard->Save(nullptr).value();
  const Trainer torch({"execution.backend=torch"});
  ASSERT_OK_AND_ASSIGN(const auto moved, torch.prepared->StartShard(0, saved));
  EXPECT_EQ(moved->Save(nullptr).value(), saved);
}

TEST(SavedShard, IsRefusedWithAnyByteChangedOrMissing) {
  Trainer trainer({"model.mlp.hidden=[]", "rollout.envs_per_shard=2"});
  trainer.Update();
  const Buffer saved = trainer.shard->Save(nullptr).value();
  for (size_t i = 0; i < saved.size(); ++i) {
    Buffer changed = saved;
    changed.Mutable<char>()[i] ^= 0x10;
    ASSERT_THAT(trainer.prepared->StartShard(0, changed), FailsWith("damaged")) << i;
    if (i == 0) continue;
    ASSERT_THAT(trainer.prepared->StartShard(0, Buffer::CopyOf(saved.bytes().substr(0, i))),
                FailsWith("damaged"));
  }
}

TEST(SavedShard, IsRefusedByAnotherShardOrJob) {
  const Trainer trainer({});
  const Buffer saved = trainer.shard->Save(nullptr).value();
  EXPECT_THAT(trainer.prepared->StartShard(1, saved), FailsWith("shard 1: its saved state is for"));
  EXPECT_THAT(trainer.prepared->StartShard(2, saved), FailsWith("no shard 2 in a job of 2"));
  for (const char* change : {"seed=8", "actor_critic.traces=truncated", "model.mlp.hidden=[4]"}) {
    EXPECT_THAT(Trainer({change}).prepared->StartShard(0, saved),
                FailsWith("but the shard is for"));
  }
}

TEST(SavedShard, StartsAnAbandonedEpisodeAsIfTheOldOneHadEnded) {
  const std::vector<std::string> job = {"actor_critic.discount_actor=true"};
  Trainer ended(job, {.ending = [](int env, int step) {
                  return env == 1 && step == 3 ? Ending::kTerminated : Ending::kNone;
                }});
  Trainer abandoned(job, {.ending = [](int, int) { return Ending::kNone; }, .abandoned = {1}});
  ended.Update();
  abandoned.Update();
  ASSERT_NE(abandoned.shard->Save(nullptr).value(), ended.shard->Save(nullptr).value());
  ASSERT_OK_AND_ASSIGN(abandoned.shard,
                       abandoned.prepared->StartShard(0, abandoned.shard->Save(nullptr).value()));
  EXPECT_EQ(abandoned.shard->abandoned_episodes(), 1);
  abandoned.snapshot = ended.snapshot;
  EXPECT_EQ(abandoned.Update().gradient.buffer(), ended.Update().gradient.buffer());
  EXPECT_EQ(abandoned.shard->Save(nullptr).value(), ended.shard->Save(nullptr).value());
}

// The builder's rule that a failed pass changes nothing.
TEST(SavedShard, AndItsSnapshotAreUntouchedByAFailedRollout) {
  bool broken = false;
  const Script script = {.tamper = [&](int, const Transitions& out) {
    if (broken) out.rewards[0] = 1e300;
  }};
  Trainer steady({"normalize.rewards=false"}, script);
  Trainer failing({"normalize.rewards=false"}, script);
  steady.Update();
  failing.Update();
  const Buffer checkpoint = failing.shard->Save(nullptr).value();
  broken = true;
  ASSERT_THAT(failing.shard->Run(failing.snapshot), FailsWith("the TD error"));
  broken = false;
  ASSERT_OK_AND_ASSIGN(failing.shard, failing.prepared->StartShard(0, checkpoint));
  EXPECT_EQ(failing.Update().gradient.buffer(), steady.Update().gradient.buffer());
}

}  // namespace
}  // namespace eligo
