// The classic tasks against what tools/record_gymnasium.py recorded.
#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <iterator>
#include <sstream>

#include "tests/support/status.h"
#include "tests/worker/envs/player.h"
#include "worker/envs/tasks/acrobot.h"
#include "worker/envs/tasks/cart_pole.h"
#include "worker/envs/tasks/mountain_car.h"
#include "worker/envs/tasks/pendulum.h"

namespace eligo {
namespace {

struct Line {
  int number;
  std::string word;
  std::string name;  // Of an option.
  std::vector<double> values;
};

template <typename Rules>
class Gymnasium : public testing::Test {
 protected:
  using State = Rules::State;
  using Variables = std::array<double, sizeof(State) / sizeof(double)>;

  void SetUp() override {
    std::ifstream file(absl::StrCat("tests/worker/envs/recordings/", Rules::kName, ".txt"));
    ASSERT_TRUE(file.is_open());
    int number = 0;
    for (std::string text; std::getline(file, text);) {
      std::istringstream words(text);
      Line& line = lines.emplace_back(Line{++number});
      words >> line.word;
      if (line.word == "option") words >> line.name;
      line.values.assign(std::istream_iterator<double>(words), {});
    }
  }

  std::vector<double> Recorded(std::string_view word) const {
    const auto line = std::ranges::find(lines, word, &Line::word);
    return line == lines.end() ? std::vector<double>() : line->values;
  }

  std::vector<Line> lines;
};

using ClassicTasks =
    testing::Types<CartPole, Acrobot, MountainCar, MountainCarContinuous, Pendulum>;
TYPED_TEST_SUITE(Gymnasium, ClassicTasks);

// Gymnasium rounds observations to float32, and in the continuous tasks parts of its arithmetic
// too.
TYPED_TEST(Gymnasium, FollowsEachRecordedSceneFromItsStartAlone) {
  const auto tolerance = [](double value) { return 3e-7 * std::max(1.0, std::abs(value)); };
  TypeParam rules;
  typename TestFixture::State state = {};
  int steps = 0;
  for (const Line& line : this->lines) {
    SCOPED_TRACE(absl::StrCat("line ", line.number));
    if (line.word == "start") {
      typename TestFixture::Variables variables;
      ASSERT_EQ(line.values.size(), variables.size());
      std::ranges::copy(line.values, variables.begin());
      state = std::bit_cast<typename TestFixture::State>(variables);
      rules = {};
    } else if (line.word == "option") {
      bool found = false;
      const auto set = [&](std::string_view name, auto& option) {
        if (name != line.name) return;
        option = line.values[0];
        found = true;
      };
      if constexpr (requires { rules.VisitOptions(set); }) rules.VisitOptions(set);
      ASSERT_TRUE(found) << line.name;
    } else if (line.word == "step") {
      std::array<float, TypeParam::kShape[0]> observation;
      ASSERT_EQ(line.values.size(), 3 + observation.size());
      const Outcome outcome = rules.Step(state, line.values[0]);
      rules.Observe(state, observation.data());
      ASSERT_NEAR(outcome.reward, line.values[1], tolerance(line.values[1]));
      ASSERT_EQ(outcome.terminated, line.values[2] != 0);
      for (size_t i = 0; i < observation.size(); ++i) {
        ASSERT_NEAR(observation[i], line.values[3 + i], tolerance(line.values[3 + i])) << i;
      }
      ASSERT_TRUE(outcome.terminated || rules.IsValid(state));
      ++steps;
    }
  }
  EXPECT_GT(steps, 50);
}

TYPED_TEST(Gymnasium, HasTheSameActionsAndTimeLimit) {
  const v1::Task task = Player(Builtin(TypeParam::kName), {}).task();
  const auto all = [](const auto& values) {
    return std::vector<double>(values.begin(), values.end());
  };
  EXPECT_EQ(task.max_episode_steps(), this->Recorded("limit").at(0));
  EXPECT_EQ(all(task.discrete().sizes()), this->Recorded("actions"));
  EXPECT_EQ(all(task.continuous().high()), this->Recorded("bound"));
  if (task.has_continuous()) {
    EXPECT_EQ(task.continuous().low(0), -task.continuous().high(0));
  }
}

TYPED_TEST(Gymnasium, StartsInTheSameRanges) {
  const std::vector<double> ranges = this->Recorded("resets");
  ASSERT_EQ(ranges.size(), 2 * typename TestFixture::Variables().size());
  for (size_t i = 0; i < ranges.size() / 2; ++i) {
    std::vector<double> values;
    for (int episode = 0; episode < 5000; ++episode) {
      RandomStream random(0, Purpose::kReset, 0, episode);
      values.push_back(
          std::bit_cast<typename TestFixture::Variables>(TypeParam().Reset(random))[i]);
    }
    const double slack = 0.002 * (ranges[2 * i + 1] - ranges[2 * i]);
    EXPECT_NEAR(std::ranges::min(values), ranges[2 * i], slack);
    EXPECT_NEAR(std::ranges::max(values), ranges[2 * i + 1], slack);
  }
}

// Ties the rules, which the recordings check, to what the trainer sees.
TYPED_TEST(Gymnasium, TheBatchPlaysByThoseRules) {
  Player player(Builtin(TypeParam::kName), {.seed = 4, .first = 9});
  ASSERT_OK(player.Start());
  const TypeParam rules;
  const auto observe = [&](const TestFixture::State& state) {
    std::vector<float> observation(TypeParam::kShape[0]);
    rules.Observe(state, observation.data());
    return observation;
  };
  for (int episode = 0; episode < 2; ++episode) {
    RandomStream random(4, Purpose::kReset, 9, episode);
    typename TestFixture::State state = rules.Reset(random);
    int step = 0;
    do {
      ASSERT_EQ(player.frame(0).observation, observe(state));
      const std::vector<float> actions = player.RandomActions(step++);
      ASSERT_OK(player.Step(actions));
      const Outcome outcome = rules.Step(state, actions[0]);
      ASSERT_EQ(player.frame(0).reward, outcome.reward);
      ASSERT_EQ(player.frame(0).ending == Ending::kTerminated, outcome.terminated);
    } while (player.frame(0).ending == Ending::kNone);
    EXPECT_EQ(player.frame(0).last_observation, observe(state));
  }
}

}  // namespace
}  // namespace eligo
