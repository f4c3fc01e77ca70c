#include "worker/rollout/evaluate.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <vector>

#include "core/base/status_macros.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/algorithms/prepare.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;

Policy Untrained(const v1::JobSpec& spec, const EnvironmentFactory& factory) {
  const auto prepared = PrepareJob(spec, "cpu", factory).value();
  return {.spec = spec,
          .task = prepared->blueprint().task(),
          .weights = prepared->InitialWeights({}).value()};
}

absl::StatusOr<Episodes> Evaluate(const Policy& policy, const EvaluationOptions& options,
                                  const EnvironmentFactory& factory = MakeEnvironment) {
  ELIGO_ASSIGN_OR_RETURN(const Evaluator evaluator,
                         Evaluator::Create(policy.spec, policy.task, factory));
  return evaluator.Play(policy.weights, policy.steps, options);
}

std::vector<double> Returns(const Policy& policy, const EvaluationOptions& options) {
  std::vector<double> returns;
  const Episodes episodes = Evaluate(policy, options).value();
  returns.reserve(episodes.size());
  for (const v1::Episode& episode : episodes) returns.push_back(episode.total_reward());
  return returns;
}

TEST(Evaluate, PlaysEachEpisodeTheSameHoweverManyThereAre) {
  for (const char* task : {"CartPole-v1", "Pendulum-v1"}) {
    const Policy policy = Untrained(TestJob({absl::StrCat("env.builtin=", task)}), MakeEnvironment);
    const std::vector<double> many = Returns(policy, {.episodes = 40, .sample = true});
    ASSERT_EQ(many.size(), 40);
    for (const int episodes : {1, 3, 17}) {
      EXPECT_EQ(Returns(policy, {.episodes = episodes, .sample = true}),
                std::vector(many.begin(), many.begin() + episodes));
    }
    EXPECT_NE(Returns(policy, {.episodes = 40, .seed = 1, .sample = true}), many);
    EXPECT_NE(Returns(policy, {.episodes = 40}), many);
  }
}

TEST(Evaluate, TakesTheLikeliestLegalOptionOfNormalizedObservations) {
  std::set<int> taken;
  bool started = false;
  const EnvironmentFactory factory =
      Scripted({.task = DiscreteTask({1}, {3}, /*masked=*/true),
                .watch =
                    [&](const Actions& actions) {
                      if (started) taken.insert(actions.discrete.front());
                    },
                .tamper =
                    [&](int, const Transitions& out) {
                      started = true;
                      std::ranges::copy(std::array{1, 1, 0}, out.next.masks.begin());
                    }});
  Policy policy = Untrained(TestJob({"model.mlp.hidden=[]"}), factory);
  // Observations are far below this mean, so they are clipped to -10, and the logits are 9, 10, 99.
  policy.weights.normalizer.observations =
      Moments::FromParts(1, std::array{1000.0}, std::array{1.0});
  std::ranges::copy(std::array{-1, 0, 0, -1, 10, 99},
                    policy.weights.parameters.MutableValues<float>().begin());
  ASSERT_OK_AND_ASSIGN(const auto episodes, Evaluate(policy, {.episodes = 1}, factory));
  EXPECT_THAT(taken, ElementsAre(1));
  EXPECT_EQ(episodes[0].length(), 5);
}

// The same tensors in the opposite order.
TensorList Reversed(const TensorList& list) {
  std::vector<TensorInfo> tensors = list.manifest().tensors();
  std::ranges::reverse(tensors);
  TensorList reversed = TensorList::Zeros(Manifest::Create(DataType::kFloat32, tensors).value());
  for (size_t entry = 0; entry < tensors.size(); ++entry) {
    std::ranges::copy(list.Values<float>(entry),
                      reversed.MutableValues<float>(tensors.size() - 1 - entry).begin());
  }
  return reversed;
}

TEST(Evaluate, FindsTensorsByNameAndRefusesThoseThatDoNotFit) {
  Policy policy = Untrained(TestJob({"env.builtin=Pendulum-v1"}), MakeEnvironment);
  const std::vector<double> expected = Returns(policy, {.episodes = 2});
  policy.weights.parameters = Reversed(policy.weights.parameters);
  EXPECT_EQ(Returns(policy, {.episodes = 2}), expected);

  policy.spec.mutable_normalize()->set_observations(false);
  EXPECT_THAT(Evaluate(policy, {}), FailsWith("the normaliser has statistics of 3"));
  policy.spec.mutable_model()->mutable_mlp()->mutable_hidden()->set_values(0, 5);
  EXPECT_THAT(Evaluate(policy, {}),
              FailsWith(R"(lacks the tensor "actor.0.weight" of shape [5, 3])"));
  policy.spec.mutable_execution()->set_precision(v1::PRECISION_FLOAT64);
  EXPECT_THAT(Evaluate(policy, {}), FailsWith("but its model needs 13 of float64"));
}

}  // namespace
}  // namespace eligo
