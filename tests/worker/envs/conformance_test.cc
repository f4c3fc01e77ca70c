// What environment.h promises, for every built-in task, with and without a history.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <set>
#include <tuple>

#include "absl/strings/str_replace.h"
#include "tests/support/status.h"
#include "tests/worker/envs/player.h"

namespace eligo {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::Gt;
using ::testing::Lt;

constexpr int kLimit = 9;

class Conformance : public testing::TestWithParam<std::tuple<std::string_view, bool>> {
 protected:
  static v1::EnvSpec Spec(int max_steps = kLimit) {
    v1::EnvSpec spec = Builtin(std::get<0>(GetParam()));
    if (std::get<1>(GetParam())) spec.set_history(3);
    spec.set_max_episode_steps(max_steps);
    return spec;
  }

  static Player Started(const EnvRange& range, int max_steps = kLimit) {
    Player player(Spec(max_steps), range);
    EXPECT_OK(player.Start());
    return player;
  }
};

TEST_P(Conformance, WritesEveryOutputAndLastObservationsOnlyAtEndings) {
  const auto is_written_and_finite = AllOf(Gt(-1000), Lt(1000));
  Player player = Started({.count = 3}, 120);
  EXPECT_THAT(player.frame(2).observation, Each(is_written_and_finite));
  for (const auto& frames : player.Play(0, 130)) {
    for (const Frame& frame : frames) {
      ASSERT_LT(std::ranges::max(frame.observation), 1000);
      ASSERT_EQ(std::ranges::count_if(frame.observation, [](float x) { return !(x > -1000); }), 0);
      ASSERT_THAT(frame.reward, is_written_and_finite);
      ASSERT_EQ(frame.last_observation.empty(), frame.ending == Ending::kNone);
      ASSERT_THAT(frame.last_observation, Each(is_written_and_finite));
      if (player.task().discrete().masked()) {
        ASSERT_THAT(frame.mask, AllOf(Each(AnyOf(0, 1)), Contains(1)));
      }
    }
  }
}

TEST_P(Conformance, CutsEpisodesOffAtTheLimitAndNoEarlier) {
  Player player = Started({.count = 4});
  EXPECT_EQ(player.task().max_episode_steps(), kLimit);
  int truncations = 0;
  for (const auto& frames : player.Play(0, 5 * kLimit)) {
    int length = 0;
    for (const Frame& frame : frames) {
      ++length;
      if (frame.ending != Ending::kTerminated) {
        ASSERT_EQ(frame.ending == Ending::kTruncated, length == kLimit);
      }
      truncations += frame.ending == Ending::kTruncated;
      if (frame.ending != Ending::kNone) length = 0;
    }
  }
  EXPECT_GT(truncations, 0);
}

TEST_P(Conformance, KeepsTheObservationThatACutOffEpisodeWouldHaveGoneOnFrom) {
  const Frame cut = Started({}, 2).Play(0, 2)[0][1];
  const Frame uncut = Started({}, 3).Play(0, 2)[0][1];
  ASSERT_EQ(cut.ending, Ending::kTruncated);
  EXPECT_EQ(cut.last_observation, uncut.observation);
  EXPECT_EQ(cut.reward, uncut.reward);
}

// A batch of 35 fills vector registers and leaves a rest, while a batch of 1 runs scalar code.
TEST_P(Conformance, GivesAnEnvironmentTheSameBitsInAnyBatch) {
  const auto together = Started({.seed = 5, .first = 10, .count = 35}).Play(0, 25);
  for (const uint32_t env : {0, 17, 34}) {
    EXPECT_EQ(Started({.seed = 5, .first = 10 + env}).Play(0, 25)[0], together[env]);
  }
}

TEST_P(Conformance, StartsDifferBySeedEnvironmentAndEpisode) {
  const auto starts = [](const EnvRange& range) {
    std::vector<std::vector<float>> observations;
    const auto frames = Started(range, 1).Play(0, 12);
    for (const Frame& frame : frames[0]) observations.push_back(frame.observation);
    return observations;
  };
  const auto usual = starts({.seed = 1});
  EXPECT_NE(usual, starts({.seed = 2}));
  EXPECT_NE(usual, starts({.seed = 1, .first = 1}));
  EXPECT_GT(std::set(usual.begin(), usual.end()).size(), 2);
}

TEST_P(Conformance, GoesOnWithTheSameBitsAfterARestore) {
  const EnvRange range = {.seed = 3, .first = 2, .count = 3};
  for (const int steps : {0, 4, kLimit, 110}) {
    Player original = Started(range, steps > kLimit ? 500 : kLimit);
    original.Play(0, steps);
    Player restored(Spec(original.task().max_episode_steps()), range);
    ASSERT_OK(restored.Restore(original.Save()));
    EXPECT_THAT(restored.abandoned(), Each(0));
    for (int env = 0; env < range.count; ++env) {
      EXPECT_EQ(restored.frame(env).observation, original.frame(env).observation);
      EXPECT_EQ(restored.frame(env).mask, original.frame(env).mask);
    }
    EXPECT_EQ(restored.Play(steps, steps + 25), original.Play(steps, steps + 25));
    EXPECT_EQ(restored.Save(), original.Save());
  }
}

TEST_P(Conformance, RefusesAStateWithAnyByteChangedMissingOrAdded) {
  const std::string state = Started({}).Save();
  const auto restore = [](std::string_view bytes) { return Player(Spec(), {}).Restore(bytes); };
  for (size_t i = 0; i < state.size(); ++i) {
    std::string changed = state;
    changed[i] ^= 1 << i % 8;
    ASSERT_THAT(restore(changed), FailsWith("damaged")) << i;
    ASSERT_THAT(restore(state.substr(0, i)), FailsWith("damaged")) << i;
  }
  EXPECT_THAT(restore(state + '\0'), FailsWith("damaged"));
}

TEST_P(Conformance, RefusesTheStateOfAnotherBatch) {
  const std::string state = Started({}).Save();
  EXPECT_THAT(Player(Spec(), {.seed = 1}).Restore(state), FailsWith("not those of"));
  EXPECT_THAT(Player(Spec(), {.first = 1}).Restore(state), FailsWith("not those of"));
  EXPECT_THAT(Player(Spec(), {.count = 2}).Restore(state), FailsWith("not those of"));
  EXPECT_THAT(Player(Spec(kLimit + 1), {}).Restore(state), FailsWith("not those of"));
}

TEST_P(Conformance, RefusesAnIllegalAction) {
  const Player player = Started({.first = 6});
  std::vector<float> illegal;
  if (player.task().has_discrete()) {
    illegal = {-1, static_cast<float>(player.task().discrete().sizes(0))};
  } else {
    illegal = {std::numeric_limits<float>::quiet_NaN(), std::numeric_limits<float>::infinity()};
  }
  const std::vector<uint8_t> mask = player.frame(0).mask;
  for (size_t action = 0; action < mask.size(); ++action) {
    if (!mask[action]) illegal.push_back(action);
  }
  for (const float action : illegal) {
    EXPECT_THAT(Started({.first = 6}).Step({action}),
                FailsWith("environment 6 got the illegal action"));
  }
}

TEST_P(Conformance, RefusesAnUnknownOption) {
  v1::EnvSpec spec = Spec();
  (*spec.mutable_options())["wind"].set_integer(1);
  EXPECT_THAT(MakeEnvironment(spec, {}), FailsWith("unknown option \"wind\""));
}

INSTANTIATE_TEST_SUITE_P(Builtin, Conformance,
                         testing::Combine(testing::ValuesIn(BuiltinTaskNames()), testing::Bool()),
                         [](const auto& test) {
                           return absl::StrReplaceAll(std::get<0>(test.param), {{"-", "_"}}) +
                                  (std::get<1>(test.param) ? "_with_history" : "");
                         });

}  // namespace
}  // namespace eligo
