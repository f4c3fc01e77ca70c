#include "worker/algorithms/sac/replay_buffer.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <set>
#include <vector>

#include "tests/support/status.h"
#include "tests/worker/model/tasks.h"

namespace eligo::sac {
namespace {

constexpr int kHistory = 3;

// Two environments with a history. Each observation is a number that no other has.
struct Stream {
  explicit Stream(int64_t capacity) : replay(task, kHistory, 2, capacity) {}

  void Play(int steps) {
    for (const int end = clock + steps; clock < end; ++clock) {
      for (const int env : {0, 1}) Take(env);
    }
  }

  // What a draw gives of a transition: both stacks, the reward, and whether it terminated.
  std::set<std::vector<float>> Drawn() const {
    Replayed replayed(Widths(task), 2000);
    RandomStream random(1, Purpose::kReplay, 0, 0);
    EXPECT_TRUE(replay.Draw(random, replayed).ok());
    std::set<std::vector<float>> drawn;
    for (size_t row = 0; row < 2000; ++row) {
      std::vector<float> own = {replayed.rewards[row], 1.0F * replayed.terminated[row]};
      for (const size_t half : {row, 2000 + row}) {
        std::copy_n(&replayed.observations[half * kHistory], kHistory, std::back_inserter(own));
      }
      drawn.insert(own);
    }
    return drawn;
  }

  void Take(int env) {
    constexpr Ending kEndings[] = {Ending::kNone, Ending::kNone,       Ending::kNone,
                                   Ending::kNone, Ending::kTruncated,  Ending::kTerminated,
                                   Ending::kNone, Ending::kTerminated, Ending::kIdle};
    const Ending ending = kEndings[(clock + 4 * env) % 9];
    const std::vector<float> before = stacks[env];
    // As under `final_observation: previous`.
    const bool repeats = ending == Ending::kTruncated && env == 1;
    const std::vector<float> after = repeats ? before : std::vector{before[1], before[2], ++count};
    stacks[env] = ending == Ending::kNone ? after : std::vector<float>{0, 0, ++count};
    const bool over = ending == Ending::kTerminated;
    const int32_t choice[] = {1};
    ASSERT_OK(replay.Add(
        env, {before, {}, {-count, {}, choice}, ending, over ? stacks[env] : after, {}}));
    if (ending == Ending::kIdle) return;
    std::vector<float>& own = taken.emplace_back(std::vector{-count, 1.0F * over});
    for (const auto* stack : {&before, over ? &before : &after})
      own.insert(own.end(), stack->begin(), stack->end());
  }

  const v1::Task task = DiscreteTask({kHistory, 1}, {2});
  ReplayBuffer replay;
  int clock = 0;
  float count = 2;
  std::vector<float> stacks[2] = {{0, 0, 1}, {0, 0, 2}};
  std::vector<std::vector<float>> taken;
};

TEST(ReplayBuffer, GivesEveryTransitionWithItsHistoryAndNothingElse) {
  Stream stream(1000);
  stream.Play(30);
  EXPECT_THAT(stream.Drawn(), testing::UnorderedElementsAreArray(stream.taken));
}

TEST(ReplayBuffer, ForgetsTheOldest) {
  Stream stream(40);
  stream.Play(100);
  const auto newest = [&](int count) {
    return std::vector(stream.taken.end() - count, stream.taken.end());
  };
  EXPECT_THAT(stream.Drawn(), testing::IsSubsetOf(newest(40)));
  EXPECT_THAT(stream.Drawn(), testing::IsSupersetOf(newest(24)));
}

TEST(ReplayBuffer, SavesOnlyWhatIsNewAndComesBackFromIt) {
  Stream stream(40);
  Spool spool;
  std::string stored;
  for (const int steps : {3, 10, 1, 7}) {
    stream.Play(steps);
    const ReplayNews news = stream.replay.FramesAfter(std::ssize(stored), spool);
    EXPECT_LE(news.bytes.size(), 4 * steps * 16);
    stored += news.bytes.bytes();
    Stream restored(40);
    ASSERT_OK(restored.replay.RestorePlaces(stream.replay.Places()));
    EXPECT_FALSE(restored.replay.RestoreFrames(stored.substr(news.begin + 16)).ok());
    ASSERT_OK(restored.replay.RestoreFrames(stored.substr(news.begin)));
    EXPECT_EQ(restored.Drawn(), stream.Drawn());
  }
}

TEST(FrameFormat, KeepsBytesAsBytesAndNamesAValueThatIsNone) {
  v1::Task task = DiscreteTask({6}, {2});
  v1::Space::Tuple& parts = *task.mutable_observation_space()->mutable_tuple();
  parts.add_parts()->mutable_discrete()->set_size(2);
  for (const char* dtype : {"float64", "uint8"}) {
    v1::Space& part = *parts.add_parts();
    part.mutable_box()->add_shape(2);
    part.set_dtype(dtype);
  }
  const FrameFormat format(task, 1);
  EXPECT_EQ(format.bytes(), 12 + 2 + 8 + 2);
  std::vector<std::byte> frame(format.bytes());
  std::vector<float> observation = {0, 1, -0.5, 1e9, 255, 7};
  ASSERT_OK(format.Write({}, {}, observation, {}, frame.data()));
  std::vector<float> read(6);
  format.ReadObservation(frame.data(), read.data());
  EXPECT_EQ(read, observation);
  observation[5] = 0.5;
  EXPECT_THAT(format.Write({}, {}, observation, {}, frame.data()),
              FailsWith("observation[5] is 0.5"));
}

}  // namespace
}  // namespace eligo::sac
