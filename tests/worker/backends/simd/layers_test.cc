// Each layer's arithmetic, against the reference.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <limits>

#include "tests/support/status.h"
#include "tests/worker/backends/simd/graphs.h"
#include "tests/worker/backends/simd/play.h"
#include "worker/backends/simd/simd_network.h"

namespace eligo::simd {
namespace {

using enum op::Activation;
using ::testing::Each;
using ::testing::Truly;

constexpr op::Activation kActivations[] = {kTanh, kRelu, kLeakyRelu, kGelu, kSigmoid};

void ExpectMatchesReference(const Graph& graph, const BackendConfig& config) {
  SCOPED_TRACE(absl::StrCat(config.envs, " × ", config.steps, ", carried ", config.carry_traces,
                            ", equal decay ", config.equal_decay));
  const std::vector<Rollout> rollouts = RandomRollouts(graph, config, 3);
  OnEveryTarget([&] {
    const Backend backend(graph, config);
    for (const Rollout& rollout : rollouts) {
      Answers answers(graph, rollout);
      Play(backend, config, rollout, answers);
      ExpectRight(graph, config, rollout, answers);
      double squares = 0;
      for (const double value : rollout.traces) squares += value * value;
      EXPECT_NEAR(*backend.traces->SquareSum(), squares, kTolerance * squares);
    }
  });
}

// With carried traces under unequal and equal decay, and with truncated ones.
void ExpectMatchesReference(const Graph& graph, int envs = 3, int steps = 5) {
  ExpectMatchesReference(graph, {envs, steps, true, false});
  ExpectMatchesReference(graph, {envs, steps, true, true});
  ExpectMatchesReference(graph, {envs, steps, false, false});
}

// Both heads on one trunk.
Graph WithHeads(GraphWriter& g, int trunk) {
  const int features = g.Flatten(trunk);
  const int logits = g.Linear(features, 3);
  return g.Finish({logits}, g.Linear(features, 1));
}

TEST(SimdNetwork, MatchesReferenceAtAnyWidth) {
  for (const int64_t width : {1, 2, 3, 7, 8, 15, 16, 17, 31, 33, 48, 63, 64, 65, 83}) {
    SCOPED_TRACE(width);
    ExpectMatchesReference(Mlp(width % 9 + 1, {width, width + 2}, width % 5 + 1), {3, 3});
  }
  ExpectMatchesReference(Mlp(150, {131}, 21), 2, 3);
  ExpectMatchesReference(Mlp(1, {}, 1));
}

TEST(SimdNetwork, MatchesReferenceAtAnyBatchSize) {
  const Graph graph = Mlp(3, {66, 5}, 2);
  for (const auto [envs, steps] : std::vector<std::array<int, 2>>{
           {1, 1}, {1, 2}, {2, 1}, {7, 3}, {16, 16}, {5, 33}, {131, 1}, {2, 301}}) {
    ExpectMatchesReference(graph, {envs, steps, true});
    ExpectMatchesReference(graph, {envs, steps, false});
  }
}

TEST(SimdNetwork, MatchesReferenceWithEachActivation) {
  for (const op::Activation kind :
       {kTanh, kRelu, kLeakyRelu, kGelu, kSigmoid, kElu, kSilu, kSoftplus}) {
    ExpectMatchesReference(Mlp(4, {19, 9}, 3, kind));
    GraphWriter g({4});  // Neither the observation nor an activation may be overwritten.
    ExpectMatchesReference(
        WithHeads(g, g.Activate(g.Stack(g.Activate(0, kind), {9}, kSigmoid), kind)));
  }
}

TEST(SimdNetwork, LearnsLogStdAndOtherConstants) {
  GraphWriter g({3});
  const int mean = g.Linear(g.Stack(0, {20}), 2);
  const int log_std = g.Parameter({2});
  const int value = g.Linear(g.Activate(g.Parameter({70})), 1, /*bias=*/false);
  ExpectMatchesReference(g.Finish({mean, log_std}, value));
}

TEST(SimdNetwork, AddsErrorsWhereAnyLayerLeavesASharedTrunk) {
  const std::function<int(GraphWriter&, int)> branches[] = {
      [](GraphWriter& g, int trunk) { return g.Linear(trunk, 20); },
      [](GraphWriter& g, int trunk) { return g.Activate(trunk); },
      [](GraphWriter& g, int trunk) { return g.LayerNorm(trunk); },
      [](GraphWriter& g, int trunk) { return g.Conv1d(trunk, 3, {2, 1}); },
      [](GraphWriter& g, int trunk) { return g.RowConv(trunk, {2, 1, 0}); },
      [](GraphWriter& g, int trunk) { return g.RowConv(trunk, {2, 1, 1}); }};
  for (const auto& branch : branches) {
    GraphWriter g({4, 3});
    const int trunk = g.Linear(0, 18);
    const int logits = g.Linear(g.Flatten(branch(g, trunk)), 2);
    ExpectMatchesReference(g.Finish({logits}, g.Linear(g.Flatten(branch(g, trunk)), 1)));
  }
}

TEST(SimdNetwork, SumsTheUsesOfASharedParameter) {
  GraphWriter g({17});
  const int first = g.Linear(0, 17);
  const int norm = g.LayerNorm(g.Again(first, g.Activate(first)));
  const int logits = g.Linear(norm, 3);
  const int critic = g.Again(norm, g.Again(first, g.Stack(0, {17})));
  ExpectMatchesReference(g.Finish({logits}, g.Linear(critic, 1)), 9, 20);
}

TEST(SimdNetwork, SharesAParameterBetweenInputsInDifferentOrders) {
  GraphWriter g({3, 4, 4});
  const int conv = g.Conv2d(0, 3, {{3, 3}, {1, 1}, {1, 1}, {1, 1}});
  const int dense = g.Linear(g.Flatten(g.Again(conv, g.Activate(conv))), 9);
  const int logits = g.Linear(dense, 2);
  ExpectMatchesReference(g.Finish({logits}, g.Linear(g.Again(dense, g.Flatten(0)), 1)));
}

TEST(SimdNetwork, PassesErrorsThroughFrozenLayers) {
  GraphWriter g({6, 2});
  int node = g.Activate(g.Freeze(g.Linear(0, 5)));
  node = g.Freeze(g.RowConv(g.LayerNorm(node), {2, 1, 0}));
  node = g.Freeze(g.LayerNorm(g.Freeze(g.Linear(node, 7))));
  ExpectMatchesReference(WithHeads(g, node));

  GraphWriter fixed_actor({4});
  const int logits = fixed_actor.Freeze(fixed_actor.Linear(0, 2));
  ExpectMatchesReference(fixed_actor.Finish({logits}, fixed_actor.Linear(0, 1)));
}

TEST(SimdNetwork, NormalizesOverAnyAxes) {
  for (const int axes : {1, 2, 3}) {
    for (const bool learned : {false, true}) {
      GraphWriter g({2, 4, 19});
      const int image = g.Activate(g.Conv2d(0, 3, {{2, 2}}));
      ExpectMatchesReference(WithHeads(g, g.LayerNorm(image, axes, learned)));
    }
  }
}

TEST(SimdNetwork, MatchesTemporalConvolutions) {
  for (const int stride : {1, 2, 4}) {
    for (const int64_t features : {1, 5, 18}) {
      GraphWriter g({11, 2});
      const int frames = g.RowConv(g.Linear(0, features), {3, stride, stride / 2});
      ExpectMatchesReference(WithHeads(g, g.Conv1d(frames, 23 - features, {3, stride})), 3, 2);
    }
  }
}

TEST(SimdNetwork, MatchesImageConvolutions) {
  const op::Conv2d convs[] = {{{1, 1}},
                              {{3, 3}, {1, 1}, {1, 1}, {1, 1}},
                              {{2, 4}, {1, 1}, {0, 1}, {1, 2}},
                              {{3, 2}, {2, 3}, {2, 0}, {2, 0}},
                              {{1, 2}, {3, 2}},
                              {{5, 6}}};
  for (const op::Conv2d& conv : convs) {
    for (const auto [in, out] : std::vector<std::array<int64_t, 2>>{{2, 17}, {23, 2}}) {
      GraphWriter g({5, 6, 2});
      const int image = g.Activate(g.Conv2d(g.Permute(0, {2, 0, 1}), in, {}));
      ExpectMatchesReference(WithHeads(g, g.Conv2d(image, out, conv)), 3, 2);
    }
  }
}

TEST(SimdNetwork, MatchesAnImageWithManyPositions) {
  GraphWriter g({1, 35, 34});
  ExpectMatchesReference(WithHeads(g, g.Conv2d(0, 2, {{2, 2}})), 2, 2);
}

TEST(SimdNetwork, MatchesAnImageThatIsReadWhereItLies) {
  GraphWriter g({3, 9, 11});
  ExpectMatchesReference(WithHeads(g, g.Conv2d(0, 18, {{4, 3}, {2, 3}})), 3, 2);
}

TEST(SimdNetwork, MatchesPooling) {
  for (const op::Reduction reduction : {op::Reduction::kMax, op::Reduction::kMean}) {
    for (const int64_t channels : {1, 5, 19}) {
      GraphWriter g({2, 6, 5});
      const int pooled = g.Pool2d(g.Conv2d(0, channels, {}), {reduction, {3, 2}, {2, 1}});
      ExpectMatchesReference(WithHeads(g, pooled), 3, 2);
    }
  }
}

TEST(SimdNetwork, MatchesAttentionOfAnySize) {
  for (const Shape& each : std::vector<Shape>{{2, 2, 1}, {3, 2, 17}, {11, 2, 8}, {18, 2, 5}}) {
    GraphWriter g({each[0], 3});
    const auto heads = [&](const std::vector<int64_t>& axes) {
      return g.Permute(g.Reshape(g.Linear(0, 2 * each[2], /*bias=*/false), each), axes);
    };
    const int queries = heads({1, 0, 2});
    const int weights = g.Softmax(g.MatMul(queries, heads({1, 2, 0})));
    ExpectMatchesReference(WithHeads(g, g.MatMul(weights, heads({1, 0, 2}))), 3, 2);
  }
}

TEST(SimdNetwork, FollowsPermutesAndReshapes) {
  GraphWriter g({2, 3, 4});
  int node = g.Linear(g.Permute(0, {1, 2, 0}), 5);
  node = g.Linear(g.Reshape(g.Activate(g.Permute(node, {2, 0, 1})), {6, 10}), 2);
  const int logits = g.Flatten(g.Permute(node, {1, 0}));
  ExpectMatchesReference(g.Finish({logits}, g.Linear(logits, 1)));
}

// The activation of each input, by way of a policy that is nothing else.
std::vector<float> Activations(op::Activation kind, const std::vector<float>& inputs) {
  GraphWriter g({1});
  const int node = g.Activate(0, kind);
  std::vector<float> outputs(inputs.size());
  const Backend backend(g.Finish({node}, node), {static_cast<int>(inputs.size())});
  EXPECT_OK(backend.network->Act(0, inputs, {}, outputs));
  return outputs;
}

TEST(SimdNetwork, ActivationsAreAccurateAtEveryMagnitude) {
  std::vector<float> inputs = {0};
  for (int exponent = -3000; exponent <= 3000; ++exponent) {
    inputs.push_back(std::pow(10.0, exponent / 100.0) * (exponent % 2 == 0 ? 1 : -1));
  }
  OnEveryTarget([&] {
    const std::vector<float> tanh = Activations(kTanh, inputs);
    const std::vector<float> sigmoid = Activations(kSigmoid, inputs);
    const std::vector<float> gelu = Activations(kGelu, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const double x = inputs[i];
      ASSERT_NEAR(tanh[i], std::tanh(x), 5e-7 * std::abs(std::tanh(x))) << x;
      ASSERT_NEAR(sigmoid[i], 1 / (1 + std::exp(-x)), 3e-7) << x;
      ASSERT_NEAR(gelu[i], x * std::erfc(-x / std::sqrt(2)) / 2, 3e-7 * std::abs(x)) << x;
    }
  });
}

TEST(SimdNetwork, OtherFunctionsAreAccurateAndKeepNan) {
  const std::pair<op::Activation, double (*)(double)> functions[] = {
      {kElu, [](double x) { return x > 0 ? x : std::expm1(x); }},
      {kSoftplus, [](double x) { return std::log1p(std::exp(x)); }},
      {kExp, [](double x) { return std::exp(x); }},
      {kLog, [](double x) { return std::log(x); }},
      {kSqrt, [](double x) { return std::sqrt(x); }},
      {kReciprocal, [](double x) { return 1 / x; }},
      {kTrunc, [](double x) { return std::trunc(x); }}};
  std::vector<float> inputs = {0, std::nanf("")};
  for (int exponent = -3000; exponent <= 190; ++exponent) {
    inputs.push_back(std::pow(10.0, exponent / 100.0) * (exponent % 2 == 0 ? 1 : -1));
  }
  OnEveryTarget([&] {
    for (const auto& [kind, function] : functions) {
      const std::vector<float> outputs = Activations(kind, inputs);
      for (size_t i = 0; i < inputs.size(); ++i) {
        const float exact = function(inputs[i]);
        const float error = std::isfinite(exact) ? 5e-7F * std::abs(exact) : 0;
        ASSERT_THAT(outputs[i], testing::NanSensitiveFloatNear(exact, error))
            << static_cast<int>(kind) << " of " << inputs[i];
      }
    }
  });
}

TEST(SimdNetwork, ActivationsDoNotHideNanOrInfinity) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  OnEveryTarget([&] {
    for (const op::Activation kind : kActivations) {
      EXPECT_THAT(Activations(kind, {std::nanf(""), kInfinity, -kInfinity}),
                  Each(Truly([](float y) { return !std::isfinite(y); })));
    }
  });
}

TEST(SimdNetwork, NanOutputGradientReachesTheFirstLayersGradient) {
  for (const op::Activation kind : kActivations) {
    const Graph graph = Mlp(2, {5}, 2, kind);
    Rollout rollout = RandomRollouts(graph, {}, 1).front();
    rollout.terms[kActor].output_gradient[0] = std::nanf("");
    Answers answers(graph, rollout);
    Play(Backend(graph, {}), {}, rollout, answers);
    EXPECT_THAT(answers.gradient.FindNonFinite().value_or(""), testing::StartsWith("n1.weight[0]"));
  }
}

}  // namespace
}  // namespace eligo::simd
