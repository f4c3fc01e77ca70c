#include "core/learning/tally.h"

#include <gtest/gtest.h>

#include <functional>
#include <random>
#include <vector>

namespace eligo {
namespace {

// Environments whose episodes take the lengths that `draw` gives, and pay `pay` for each step.
class Crowd {
 public:
  Crowd(int envs, double pay, std::function<int(std::mt19937&)> draw)
      : pay_(pay), draw_(std::move(draw)), ages_(envs), lengths_(envs) {
    rollout_.set_shards(1);
    rollout_.set_envs_per_shard(envs);
    rollout_.set_steps(4);
    for (int& length : lengths_) length = draw_(random_);
  }

  void Play() {
    v1::RolloutReport report;
    for (int step = 0; step < rollout_.steps(); ++step) {
      for (size_t env = 0; env < ages_.size(); ++env) {
        if (++ages_[env] < lengths_[env]) continue;
        v1::Episode& episode = *report.add_episodes();
        episode.set_length(std::exchange(ages_[env], 0));
        episode.set_total_reward(pay_ * lengths_[env]);
        lengths_[env] = draw_(random_);
      }
    }
    report.set_episode_count(report.episodes_size());
    for (const int age : ages_) report.set_running_steps(report.running_steps() + age);
    CountRollout(rollout_, 1, report, tally);
  }
  bool fair() const { return IsFairMean(rollout_, tally); }

  v1::Tally tally;

 private:
  double pay_;
  std::function<int(std::mt19937&)> draw_;
  std::mt19937 random_{1};  // NOLINT(bugprone-random-generator-seed): the same each time.
  v1::RolloutSpec rollout_;
  std::vector<int> ages_;
  std::vector<int> lengths_;
};

int AboutAHundred(std::mt19937& random) { return 1 + std::geometric_distribution(0.01)(random); }

TEST(FairMean, IsNotThatOfTheFirstEpisodesToEnd) {
  for (const int envs : {16, 256, 4096}) {
    Crowd crowd(envs, -1, AboutAHundred);
    while (!crowd.fair()) crowd.Play();
    EXPECT_NEAR(*MeanReturn(crowd.tally), -100, 30) << envs;  // Three standard errors.
    EXPECT_LT(crowd.tally.episodes(), std::max(110.0, 4.5 * envs));
  }
}

TEST(FairMean, IsNotThatOfTheSuccessesBetweenTwoWavesOfTimeOuts) {
  Crowd crowd(1024, -1, [](std::mt19937& random) { return random() % 2 == 0 ? 5 : 500; });
  for (int rollout = 0; rollout < 1000; ++rollout) {
    crowd.Play();
    EXPECT_FALSE(crowd.fair() && *MeanReturn(crowd.tally) > -6) << rollout;
  }
}

TEST(FairMean, StaysFairInASteadyState) {
  for (const bool fixed : {false, true}) {
    Crowd crowd(16, -1, [&](std::mt19937& random) { return fixed ? 200 : AboutAHundred(random); });
    while (crowd.tally.episodes() < 100) crowd.Play();
    int fair = 0;
    for (int rollout = 0; rollout < 2000; ++rollout, crowd.Play()) fair += crowd.fair() ? 1 : 0;
    EXPECT_GE(fair, fixed ? 2000 : 1950);
  }
}

TEST(FairMean, NeedNotWaitWhereLongerIsBetter) {
  Crowd crowd(4096, 1, AboutAHundred);
  while (crowd.tally.episodes() < 100) crowd.Play();
  EXPECT_TRUE(crowd.fair());
}

}  // namespace
}  // namespace eligo
