// What is particular to a task, an option or the history.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <deque>
#include <limits>
#include <map>
#include <set>

#include "core/job/job_file.h"
#include "core/tensor/moments.h"
#include "tests/support/status.h"
#include "tests/worker/envs/player.h"
#include "worker/envs/history.h"
#include "worker/envs/kinds/builtin_batch.h"
#include "worker/envs/tasks/recall.h"

namespace eligo {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(MakeEnvironment, NamesTheNearestTask) {
  EXPECT_THAT(MakeEnvironment(Builtin("cartpole"), {}),
              FailsWith(R"(unknown task "cartpole"; did you mean "CartPole-v1"?)"));
  EXPECT_THAT(MakeEnvironment(Builtin("Pendulum-v0"), {}), FailsWith(R"(mean "Pendulum-v1"?)"));
  EXPECT_THAT(MakeEnvironment(Builtin("Chess"), {}), FailsWith("choose from CartPole-v1, Acro"));
}

TEST(MakeEnvironment, NamesTheNearestOption) {
  v1::EnvSpec spec = Builtin("MountainCar-v0");
  (*spec.mutable_options())["goal_velocty"].set_real(0.01);
  EXPECT_THAT(MakeEnvironment(spec, {}), FailsWith(R"(did you mean "goal_velocity"?)"));
}

TEST(MakeEnvironment, RefusesAnOptionOfTheWrongType) {
  v1::EnvSpec spec = Builtin("Pendulum-v1");
  (*spec.mutable_options())["g"].set_text("9.8");
  EXPECT_THAT(MakeEnvironment(spec, {}), FailsWith("env.options.g must be a finite number"));
  (*spec.mutable_options())["g"].set_real(std::numeric_limits<double>::infinity());
  EXPECT_THAT(MakeEnvironment(spec, {}), FailsWith("env.options.g must be a finite number"));
  spec = Builtin("CartPole-v1");
  (*spec.mutable_options())["sutton_barto_reward"].set_integer(1);
  EXPECT_THAT(MakeEnvironment(spec, {}), FailsWith("must be true or false"));
}

TEST(MakeEnvironment, HandsOptionsToTheTaskAndTiesItsStateToThem) {
  v1::EnvSpec spec = Builtin("Pendulum-v1");
  (*spec.mutable_options())["g"].set_integer(0);
  Player weightless(spec, {});
  ASSERT_OK(weightless.Start());
  const float spin = weightless.frame(0).observation[2];
  ASSERT_OK(weightless.Step({0}));
  EXPECT_EQ(weightless.frame(0).observation[2], spin);
  EXPECT_THAT(Player(Builtin("Pendulum-v1"), {}).Restore(weightless.Save()),
              FailsWith("not those of Pendulum-v1 with g 10"));
}

TEST(BuiltinBatch, TerminatesRatherThanTruncatesOnTheStepOfTheLimit) {
  v1::EnvSpec spec = Builtin("CartPole-v1");
  const auto fall = [&] {
    Player player(spec, {});
    EXPECT_OK(player.Start());
    int steps = 0;
    for (; player.frame(0).ending == Ending::kNone; ++steps) EXPECT_OK(player.Step({1}));
    return std::pair(steps, player.frame(0).ending);
  };
  const int steps = fall().first;
  spec.set_max_episode_steps(steps);
  EXPECT_EQ(fall(), std::pair(steps, Ending::kTerminated));
  spec.set_max_episode_steps(steps - 1);
  EXPECT_EQ(fall(), std::pair(steps - 1, Ending::kTruncated));
}

TEST(BuiltinBatch, RefusesAnImpossibleStateDespiteItsChecksum) {
  struct Cheat : Recall {
    static constexpr State Reset(RandomStream& /*random*/) { return {.cue = 4, .question = 5}; }
  };
  Player cheat(std::make_unique<BuiltinBatch<Cheat>>(Cheat(), "", Recall::kMaxSteps, EnvRange()),
               {});
  ASSERT_OK(cheat.Start());
  EXPECT_THAT(Player(Builtin("Recall-v0"), {}).Restore(cheat.Save()),
              FailsWith("a state that it cannot be in"));
}

TEST(History, StacksAnEpisodesFramesOldestFirstAfterZeros) {
  v1::EnvSpec spec = Builtin("CartPole-v1");
  Player plain(spec, {.count = 2});
  spec.set_history(3);
  Player stacked(spec, {.count = 2});
  EXPECT_THAT(stacked.task().observation_shape(), ElementsAre(3, 4));
  ASSERT_OK(plain.Start());
  ASSERT_OK(stacked.Start());

  std::vector<float> episode(8);
  const auto push = [&](const std::vector<float>& frame) {
    episode.insert(episode.end(), frame.begin(), frame.end());
    return std::vector(episode.end() - 12, episode.end());
  };
  EXPECT_EQ(stacked.frame(1).observation, push(plain.frame(1).observation));
  const std::vector<Frame> frames = plain.Play(0, 100)[1];
  const std::vector<Frame> stacks = stacked.Play(0, 100)[1];
  ASSERT_GT(std::ranges::count(frames, Ending::kTerminated, &Frame::ending), 1);
  for (size_t step = 0; step < frames.size(); ++step) {
    Frame expected = frames[step];
    if (expected.ending != Ending::kNone) {
      expected.last_observation = push(expected.last_observation);
      episode.assign(8, 0);
    }
    expected.observation = push(expected.observation);
    ASSERT_EQ(stacks[step], expected) << step;
  }
}

// Two environments that show their age. The second cannot be restored.
class Forgetful final : public Environment {
 public:
  Forgetful() {
    task_.add_observation_shape(1);
    task_.mutable_discrete()->add_sizes(1);
  }
  const v1::Task& task() const override { return task_; }
  absl::Status Start(const Observations& out) override {
    std::ranges::fill(out.values, ++age_);
    return absl::OkStatus();
  }
  absl::Status Step(const Actions& /*actions*/, const Transitions& out) override {
    return Start(out.next);
  }
  std::string Save() const override { return std::to_string(age_); }
  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    std::ranges::copy(std::array{std::stof(std::string(state)), 1.0f}, out.values.begin());
    std::ranges::copy(std::array{0, 1}, abandoned.begin());
    return absl::OkStatus();
  }

 private:
  v1::Task task_;
  int age_ = 0;
};

TEST(History, ForgetsAnEpisodeThatCouldNotBeRestored) {
  Player before(WithHistory(std::make_unique<Forgetful>(), 2, 3), {.count = 2});
  ASSERT_OK(before.Start());
  before.Play(0, 3);
  Player after(WithHistory(std::make_unique<Forgetful>(), 2, 3), {.count = 2});
  ASSERT_OK(after.Restore(before.Save()));
  EXPECT_THAT(after.frame(0).observation, ElementsAre(2, 3, 4));
  EXPECT_THAT(after.frame(1).observation, ElementsAre(0, 0, 1));
}

TEST(History, TellsItsTaskWithoutTakingItsMemory) {
  v1::EnvSpec spec = Builtin("Maze-v0");
  spec.set_history(65536);
  ASSERT_OK_AND_ASSIGN(const auto terabytes, MakeEnvironment(spec, {.count = 65536}));
  EXPECT_THAT(terabytes->task().observation_shape(), ElementsAre(65536, 11, 11, 3));
}

// Reads the maze from its image alone.
class MazeImage {
 public:
  static constexpr std::array kMoves = {-11, 1, 11, -1};

  explicit MazeImage(std::vector<float> pixels) : pixels_(std::move(pixels)) {
    distances_[goal()] = 0;
    for (std::deque<int> queue = {goal()}; !queue.empty(); queue.pop_front()) {
      for (const int move : kMoves) {
        const int cell = queue[0] + move;
        if (!IsWall(cell) && distances_.emplace(cell, distances_[queue[0]] + 1).second) {
          queue.push_back(cell);
        }
      }
    }
  }

  int walker() const { return Find(1); }
  int goal() const { return Find(2); }
  bool IsWall(int cell) const { return pixels_.at(size_t{3} * cell) == 1; }
  int Distance(int cell) const { return IsWall(cell) ? 1000 : distances_.at(cell); }

  float BestMove() const {
    return std::ranges::min_element(kMoves, {},
                                    [&](int move) { return Distance(walker() + move); }) -
           kMoves.begin();
  }

 private:
  int Find(int channel) const {
    int cell = 0;
    while (pixels_.at(3 * cell + channel) != 1) ++cell;
    return cell;
  }

  std::vector<float> pixels_;
  std::map<int, int> distances_;
};

TEST(Maze, ReturnsOneForAShortestPathAndMasksTheWalls) {
  Player player(Builtin("Maze-v0"), {});
  EXPECT_THAT(player.task().observation_shape(), ElementsAre(11, 11, 3));
  ASSERT_OK(player.Start());
  std::set<int> goals;
  std::set<int> starts;
  for (int episode = 0; episode < 200; ++episode) {
    const MazeImage first(player.frame(0).observation);
    goals.insert(first.goal());
    starts.insert(first.walker());
    double total = 0;
    for (int left = first.Distance(first.walker()); left > 0; --left) {
      const MazeImage image(player.frame(0).observation);
      for (int action = 0; action < 4; ++action) {
        ASSERT_EQ(player.frame(0).mask[action],
                  !image.IsWall(image.walker() + MazeImage::kMoves[action]));
      }
      ASSERT_OK(player.Step({image.BestMove()}));
      total += player.frame(0).reward;
      ASSERT_EQ(player.frame(0).ending, left == 1 ? Ending::kTerminated : Ending::kNone);
    }
    ASSERT_NEAR(total, 1, 1e-12);
  }
  EXPECT_EQ(goals.size(), 4);
  EXPECT_GT(starts.size(), 40);
}

// So nothing beats a shortest path.
TEST(Maze, ReturnsOneLessTheShareOfStepsAwayAndOfTheWayLeft) {
  Player player(Builtin("Maze-v0"), {});
  ASSERT_OK(player.Start());
  for (int episode = 0, step = 0; episode < 20; ++episode) {
    const MazeImage image(player.frame(0).observation);
    int cell = image.walker();
    const double first = image.Distance(cell);
    int steps_away = 0;
    double total = 0;
    do {
      const std::vector<float> action = player.RandomActions(step++);
      ASSERT_OK(player.Step(action));
      const int next = cell + MazeImage::kMoves[action[0]];
      steps_away += image.Distance(next) > image.Distance(cell);
      cell = next;
      total += player.frame(0).reward;
    } while (player.frame(0).ending == Ending::kNone);
    EXPECT_NEAR(total, 1 - (steps_away + image.Distance(cell)) / first, 1e-9);
  }
}

TEST(Recall, AsksAfterItsDelayAmidNoiseThatComesBackFromASavedState) {
  const v1::EnvSpec spec =
      ParseJob(
          "env: {builtin: Recall-v0, options: {delay: [20, 22], noise: 0.5}}\nstop: {steps: 1}",
          "job")
          ->env();
  Player player(spec, {});
  ASSERT_OK(player.Start());
  ASSERT_THAT(player.task().observation_shape(), ElementsAre(7));
  std::set<int> delays;
  std::vector<float> noise;
  for (int episode = 0; episode < 200; ++episode) {
    const std::vector<float> first = player.frame(0).observation;
    const auto cue = static_cast<float>(std::ranges::find(first, 1) - first.begin());
    int delay = -1;
    do {
      ASSERT_OK(player.Step({cue}));
      noise.insert(noise.end(), {player.frame(0).observation[5], player.frame(0).observation[6]});
      ++delay;
    } while (player.frame(0).ending == Ending::kNone);
    ASSERT_EQ(player.frame(0).reward, 1);
    delays.insert(delay);
  }
  EXPECT_THAT(delays, ElementsAre(20, 21, 22));
  const Moments moments = Moments::Of(std::span<const float>(noise), 2);
  EXPECT_THAT(moments.mean(), Each(testing::DoubleNear(0, 0.03)));
  EXPECT_THAT(moments.variance(), Each(testing::DoubleNear(0.25, 0.02)));
  Player again(spec, {});
  ASSERT_OK(again.Restore(player.Save()));
  EXPECT_EQ(again.frame(0).observation, player.frame(0).observation);
}

TEST(BuiltinBatch, HidesVelocitiesAndChangesNothingElse) {
  for (const auto& [name, second] : {std::pair("CartPole-v1", 2), {"Pendulum-v1", 1}}) {
    v1::EnvSpec spec = Builtin(name);
    Player whole(spec, {.count = 3});
    (*spec.mutable_options())["hide_velocities"].set_flag(true);
    Player hidden(spec, {.count = 3});
    ASSERT_OK(whole.Start());
    ASSERT_OK(hidden.Start());
    std::vector<Frame> expected = whole.Play(0, 250)[2];
    for (Frame& frame : expected) {
      frame.observation = {frame.observation[0], frame.observation[second]};
      if (std::vector<float>& last = frame.last_observation; !last.empty())
        last = {last[0], last[second]};
    }
    EXPECT_EQ(hidden.Play(0, 250)[2], expected);
    EXPECT_THAT(hidden.Restore(whole.Save()), FailsWith("hide_velocities"));
  }
}

TEST(Recall, PaysOneInEveryEpisodeToAPlayerWhoReadsThirteenFrames) {
  v1::EnvSpec spec = Builtin("Recall-v0");
  spec.set_history(13);
  Player player(spec, {});
  EXPECT_THAT(player.task().observation_shape(), ElementsAre(13, 5));
  ASSERT_OK(player.Start());
  std::set<int> lengths;
  for (int episode = 0; episode < 200; ++episode) {
    int length = 0;
    double total = 0;
    do {
      const std::vector<float> stack = player.frame(0).observation;
      const int cue = (std::ranges::find(stack, 1) - stack.begin()) % 5;
      ASSERT_OK(player.Step({static_cast<float>(cue)}));
      total += player.frame(0).reward;
      ++length;
    } while (player.frame(0).ending == Ending::kNone);
    ASSERT_EQ(player.frame(0).ending, Ending::kTerminated);
    ASSERT_EQ(total, 1);
    lengths.insert(length);
  }
  EXPECT_THAT(lengths, ElementsAre(5, 6, 7, 8, 9, 10, 11, 12, 13));
}

// Only one observation is ever followed by a reward, and no answer to it beats another.
TEST(Recall, PaysAQuarterToAnyPlayerWithoutMemory) {
  Player player(Builtin("Recall-v0"), {});
  ASSERT_OK(player.Start());
  std::array<double, 4> tries = {};
  std::array<double, 4> rewards = {};
  for (int step = 0; step < 36000; ++step) {
    const std::vector<float> seen = player.frame(0).observation;
    const std::vector<float> action = player.RandomActions(step);
    ASSERT_OK(player.Step(action));
    const Frame frame = player.frame(0);
    if (frame.ending == Ending::kNone) {
      ASSERT_EQ(frame.reward, 0);
    } else {
      ASSERT_THAT(seen, ElementsAre(0, 0, 0, 0, 1));
      tries[action[0]] += 1;
      rewards[action[0]] += frame.reward;
    }
  }
  for (int action = 0; action < 4; ++action) rewards[action] /= tries[action];
  EXPECT_THAT(rewards, Each(testing::DoubleNear(0.25, 0.05)));
}

}  // namespace
}  // namespace eligo
