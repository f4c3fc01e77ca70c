#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/job/job_file.h"

namespace eligo {
namespace {

v1::JobSpec PpoJob(int64_t steps, std::vector<std::string> overrides = {},
                   const v1::JobSpec* resumed = nullptr) {
  overrides.push_back(absl::StrCat("stop.steps=", steps));
  return ParseJob("env: {builtin: Pendulum-v1}", "job.yaml", overrides, resumed).value();
}

int64_t RolloutSamples(const v1::JobSpec& job) {
  return int64_t{job.rollout().shards()} * job.rollout().envs_per_shard() * job.rollout().steps();
}

TEST(PpoDefaults, EndWithinTwoPercentOfTheBudget) {
  for (int64_t steps = 5000; steps < 50'000'000; steps += steps / 23 + 1) {
    const int64_t rollout = RolloutSamples(PpoJob(steps));
    EXPECT_LE((steps + rollout - 1) / rollout * rollout, 1.02 * steps) << steps;
  }
}

TEST(PpoDefaults, LearnMoreOftenFromASmallBudget) {
  const v1::JobSpec small = PpoJob(10'240);
  EXPECT_EQ(RolloutSamples(small), 256);
  EXPECT_EQ(small.ppo().minibatches(), 4);
  EXPECT_EQ(small.ppo().epochs(), 20);
  EXPECT_EQ(small.ppo().held_noise().steps(), 2560);
  const v1::JobSpec large = PpoJob(1'000'000);
  EXPECT_EQ(RolloutSamples(large), 2048);
  EXPECT_EQ(large.ppo().minibatches(), 16);
  EXPECT_EQ(large.optimizer().learning_rate().start(), 5e-4);
}

TEST(PpoDefaults, TakeAHugeBudgetBesideATargetForACeiling) {
  const v1::JobSpec job = PpoJob(1'000'000'000'000, {"stop.mean_return=-200"});
  EXPECT_EQ(RolloutSamples(job), 1024);
  EXPECT_EQ(job.optimizer().learning_rate().start(), 1e-3);
  EXPECT_EQ(job.optimizer().learning_rate().end(), 1e-4);
  EXPECT_EQ(job.optimizer().learning_rate().steps(), 2'000'000);
}

TEST(PpoDefaults, StayWhenARunIsExtended) {
  v1::JobSpec first = PpoJob(10'000);
  const v1::JobSpec extended = PpoJob(1'000'000, {}, &first);
  first.mutable_stop()->set_steps(1'000'000);
  EXPECT_EQ(FormatJob(extended), FormatJob(first));
}

TEST(PpoDefaults, MakeRoomForTheMinibatchesThatAJobAsksFor) {
  EXPECT_GE(PpoJob(10'000, {"ppo.minibatches=128"}).rollout().steps(), 128);
  EXPECT_EQ(PpoJob(10'000, {"ppo.minibatches=64", "rollout.steps=32"}).rollout().envs_per_shard(),
            2);
  EXPECT_EQ(PpoJob(10'000, {"rollout.steps=1"}).rollout().envs_per_shard(), 2);
  const v1::JobSpec recurrent =
      PpoJob(1024, {"ppo.minibatches=4", "model={layers: {shared: [{min_gru: {size: 4}}]}}"});
  EXPECT_EQ(recurrent.rollout().envs_per_shard(), 4);
  EXPECT_EQ(recurrent.rollout().steps(), 128);
}

TEST(PpoDefaults, RewardNoiseOnlyBesideAdvantagesOfAKnownSize) {
  const v1::PpoSpec plain = PpoJob(10'000).ppo();
  EXPECT_FALSE(plain.normalize_advantages());
  EXPECT_EQ(plain.noise_weight().start(), 1e-3);
  EXPECT_FALSE(plain.noise_weight().has_steps());
  EXPECT_EQ(PpoJob(10'000, {"optimizer.learning_rate=1e-3"}).ppo().noise_weight().steps(), 10'000);
  for (const char* change :
       {"normalize.rewards=false", "ppo.entropy_weight=0.01", "ppo.normalize_advantages=true"}) {
    const v1::PpoSpec other = PpoJob(10'000, {change}).ppo();
    EXPECT_TRUE(other.normalize_advantages());
    EXPECT_EQ(other.noise_weight().start(), 0);
  }
}

TEST(PpoDefaults, LimitHeldNoiseToFewActionsUnlessTheJobSetsIt) {
  EXPECT_EQ(PpoJob(10'000).ppo().held_noise_max_actions(), 2);
  EXPECT_FALSE(PpoJob(10'000, {"ppo.held_noise=0.5"}).ppo().has_held_noise_max_actions());
}

}  // namespace
}  // namespace eligo
