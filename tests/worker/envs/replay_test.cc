#include "worker/envs/replay.h"

#include <algorithm>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "tests/worker/envs/player.h"
#include "worker/envs/saved_state.h"

namespace eligo {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

struct Habits {
  int length = 7;     // Of an episode.
  int stray_at = -1;  // From this step of an episode on, environment 1 pays more.
  int end_at = -1;    // Environment 1 ends here, and shows nothing else of it.
};

// Shows the sum of its seed and its actions.
class Adder final : public Simulator {
 public:
  Adder(int count, Habits habits) : habits_(habits), sums_(count), steps_(count), taken(count) {
    task_.add_observation_shape(1);
    task_.mutable_discrete()->add_sizes(5);
  }

  const v1::Task& task() const override { return task_; }
  int current() const override { return 0; }

  absl::Status Advance(std::span<const Order> orders, std::span<const uint32_t> given_seeds,
                       const Actions& actions, const Transitions& out) override {
    for (size_t env = 0; env < orders.size(); ++env) {
      if (orders[env] == Order::kWait) continue;
      if (orders[env] == Order::kReset || Step(env, actions.discrete[env], out)) {
        seeds.push_back(given_seeds[env]);
        sums_[env] = given_seeds[env] % 1000;
        steps_[env] = 0;
      }
      out.next.values[env] = sums_[env];
    }
    return absl::OkStatus();
  }

 private:
  bool Step(size_t env, int action, const Transitions& out) {
    ++taken[env];
    const int step = ++steps_[env];
    sums_[env] += action;
    out.rewards[env] = env == 1 && habits_.stray_at >= 0 && step >= habits_.stray_at ? 2 : 1;
    const bool ends = step == habits_.length || (env == 1 && step == habits_.end_at);
    out.endings[env] = ends ? Ending::kTerminated : Ending::kNone;
    if (ends) out.last_observations[env] = sums_[env];
    return ends;
  }

  const Habits habits_;
  v1::Task task_;
  std::vector<float> sums_;
  std::vector<int> steps_;

 public:
  std::vector<int> taken;       // Steps, by environment.
  std::vector<uint32_t> seeds;  // Of all resets.
};

struct Batch {
  explicit Batch(Habits habits = {}, EnvRange range = {.count = 3})
      : adder(new Adder(range.count, habits)),
        player(WithReplay(std::unique_ptr<Simulator>(adder), "adder", range), range) {}

  Batch& Played(int steps) {
    EXPECT_OK(player.Start());
    player.Play(0, steps);
    return *this;
  }

  Adder* adder;
  Player player;
};

TEST(Replay, GoesOnFromEveryStepAsIfNothingHadHappened) {
  for (int steps = 0; steps <= 15; ++steps) {
    Batch first;
    Batch second;
    const std::string state = first.Played(steps).player.Save();
    ASSERT_OK(second.player.Restore(state));
    EXPECT_THAT(second.player.abandoned(), Each(0));
    EXPECT_THAT(second.adder->taken, Each(steps % 7));
    EXPECT_EQ(second.player.Save(), state);
    EXPECT_EQ(second.player.Play(steps, 30), first.player.Play(steps, 30));
  }
}

TEST(Replay, AbandonsOnlyTheEpisodeThatStraysAndAtOnce) {
  for (const Habits& habits : {Habits{.stray_at = 2}, Habits{.end_at = 2}}) {
    Batch first;
    Batch second(habits);
    ASSERT_OK(second.player.Restore(first.Played(5).player.Save()));
    EXPECT_THAT(second.player.abandoned(), ElementsAre(0, 1, 0));
    EXPECT_THAT(second.adder->taken, ElementsAre(5, 2, 5));
    EXPECT_EQ(second.player.frame(1).observation, Batch().Played(7).player.frame(1).observation);
    EXPECT_EQ(second.player.Play(5, 20)[2], first.player.Play(5, 20)[2]);
  }
}

TEST(Replay, NoticesAStrayInTheLastStep) {
  Batch second({.stray_at = 5});
  ASSERT_OK(second.player.Restore(Batch().Played(5).player.Save()));
  EXPECT_THAT(second.player.abandoned(), ElementsAre(0, 1, 0));
}

TEST(Replay, BringsBackALongEpisode) {
  const auto endless = [] { return Batch({.length = -1}, {.count = 2}); };
  Batch first = endless();
  Batch second = endless();
  ASSERT_OK(second.player.Restore(first.Played(12'000).player.Save()));
  EXPECT_THAT(second.player.abandoned(), Each(0));
  EXPECT_EQ(second.player.Play(0, 5), first.player.Play(0, 5));
}

TEST(Replay, NeitherKeepsNorReplaysAnEpisodePastTheLimit) {
  constexpr int kCount = 512;
  constexpr size_t kSteps = kBatchLogBytes / kCount / 8;
  static_assert(kSteps > kStepsAlwaysLogged);
  const EnvRange range = {.count = kCount};
  const auto endless = [&] {
    return WithReplay(std::make_unique<Adder>(kCount, Habits{.length = -1}), "adder", range);
  };
  const std::vector<int32_t> choices(kCount);
  std::vector<double> rewards(kCount);
  std::vector<Ending> endings(kCount);
  std::vector<float> shown(kCount);
  const Transitions out = {rewards, endings, {}, {shown}};
  std::vector<uint8_t> abandoned(kCount);

  const std::unique_ptr<Environment> first = endless();
  ASSERT_OK(first->Start(out.next));
  const size_t without_logs = first->Save().size();
  for (size_t step = 0; step < kSteps; ++step) ASSERT_OK(first->Step({choices}, out));
  EXPECT_EQ(first->Save().size(), without_logs + kBatchLogBytes);

  ASSERT_OK(first->Step({choices}, out));
  EXPECT_EQ(first->Save().size(), without_logs);
  ASSERT_OK(endless()->Restore(first->Save(), out.next, abandoned));
  EXPECT_THAT(abandoned, Each(1));
}

TEST(Replay, TakesAStoredEpisodeThatHasNoLogThoughItNowWouldHave) {
  const std::string owner =
      "\"adder\" with actions of size 1, seed 0, 1 environments from number 0";
  const uint64_t episode[] = {0, 12'000, 0};
  Batch batch({.length = -1}, {.count = 1});
  ASSERT_OK(batch.player.Restore(PackState(owner, {std::as_bytes(std::span(episode))}) +
                                 PackState(owner, {})));
  EXPECT_THAT(batch.player.abandoned(), ElementsAre(1));
  EXPECT_THAT(batch.adder->taken, ElementsAre(0));
}

TEST(Replay, GivesEachEpisodeItsOwnSeedWhateverTheBatch) {
  Batch all;
  const std::vector<uint32_t> seeds = all.Played(14).adder->seeds;
  EXPECT_EQ(std::set(seeds.begin(), seeds.end()).size(), 9);
  EXPECT_LT(std::ranges::max(seeds), 1U << 31);
  EXPECT_THAT(Batch({}, {.first = 2}).Played(14).adder->seeds,
              ElementsAre(seeds[2], seeds[5], seeds[8]));
  EXPECT_NE(Batch({}, {.seed = 1}).Played(0).adder->seeds[0], seeds[0]);
}

TEST(Replay, RefusesAStateThatIsDamagedOrAnotherBatchs) {
  const std::string state = Batch().Played(3).player.Save();
  for (size_t i = 0; i < state.size(); ++i) {
    std::string flipped = state;
    flipped[i] ^= 1;
    EXPECT_FALSE(Batch().player.Restore(flipped).ok()) << i;
    EXPECT_FALSE(Batch().player.Restore(state.substr(0, i)).ok()) << i;
  }
  EXPECT_FALSE(Batch().player.Restore(state + "x").ok());
  EXPECT_FALSE(Batch({}, {.first = 3, .count = 3}).player.Restore(state).ok());
}

}  // namespace
}  // namespace eligo
