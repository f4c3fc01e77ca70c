// What the backend promises whatever its layers: restoring, memory and refusals.
#include "worker/backends/simd/simd_network.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/support/status.h"
#include "tests/worker/backends/simd/allocations.h"
#include "tests/worker/backends/simd/graphs.h"
#include "tests/worker/backends/simd/play.h"

namespace eligo::simd {
namespace {

using enum op::Activation;

// Every kind of layer.
Graph MixedGraph() {
  GraphWriter g({2, 5, 6});
  const int image = g.Activate(g.Conv2d(0, 5, {{3, 2}, {1, 2}, {1, 0}, {1, 1}}), kGelu);
  const int frames = g.Conv1d(g.RowConv(g.Reshape(image, {15, 5}), {3, 1, 1}), 18, {2, 2});
  const int trunk = g.Flatten(g.LayerNorm(frames));
  const int mean = g.Linear(g.Stack(trunk, {33}), 2);
  const int log_std = g.Parameter({2});
  return g.Finish({mean, log_std}, g.Linear(trunk, 1));
}

TEST(SimdNetwork, GoesOnFromRestoredTracesWithTheSameBits) {
  const Graph graph = MixedGraph();
  const BackendConfig config = {5, 4};
  const std::vector<Rollout> rollouts = RandomRollouts(graph, config, 2);
  OnEveryTarget([&] {
    const Backend original(graph, config);
    Answers before(graph, rollouts[0]);
    Play(original, config, rollouts[0], before);
    const Backend restored(graph, config);
    ASSERT_OK(restored.traces->Restore(before.traces));

    Answers expected(graph, rollouts[1]);
    Answers actual(graph, rollouts[1]);
    Play(original, config, rollouts[1], expected);
    Play(restored, config, rollouts[1], actual);
    ExpectRight(graph, config, rollouts[1], actual);
    EXPECT_TRUE(actual.gradient.buffer() == expected.gradient.buffer());
    EXPECT_EQ(actual.traces, expected.traces);
    EXPECT_EQ(*restored.traces->SquareSum(), *original.traces->SquareSum());
  });
}

TEST(SimdNetwork, GivesAPlainGradientWithoutTraces) {
  const Graph graph = MixedGraph();
  const BackendConfig config = {5, 4, /*carry_traces=*/false};
  Rollout rollout = RandomRollouts(graph, config, 1).front();
  // With nothing carried, the reference's gradient is that of the outputs times their coefficients.
  for (Rollout::Terms& terms : rollout.terms) {
    const size_t width = terms.output_gradient.size() / terms.gradient_coefficient.size();
    for (size_t i = 0; i < terms.output_gradient.size(); ++i) {
      terms.output_gradient[i] *= terms.gradient_coefficient[i / width];
    }
  }
  OnEveryTarget([&] {
    const auto network = MakeNetwork(graph, config.network());
    Answers answers(graph, rollout);
    PlayForward(*network, config.steps, rollout, answers);
    ASSERT_OK(network->Backward(
        {rollout.terms[kActor].output_gradient, rollout.terms[kCritic].output_gradient},
        answers.gradient));
    ExpectRight(graph, config, rollout, answers);
  });
}

TEST(SimdNetwork, AllocatesNothingInTheLoop) {
  const Graph graph = MixedGraph();
  for (const bool carried : {false, true}) {
    const BackendConfig config = {5, 4, carried};
    const Rollout rollout = RandomRollouts(graph, config, 1).front();
    Answers answers(graph, rollout);
    const int64_t at_start = AllocatedBytes();
    const Backend backend(graph, config);
    const int64_t before = AllocatedBytes();
    Play(backend, config, rollout, answers);
    EXPECT_EQ(AllocatedBytes(), before);
    EXPECT_GT(before, at_start);
  }
}

TEST(SimdNetwork, EstimatesItsMemory) {
  for (const Graph& graph : {Mlp(4, {64, 64}, 2), Mlp(300, {256}, 17, kGelu), MixedGraph()}) {
    for (const BackendConfig& config : {BackendConfig{64, 8, true}, {16, 128, false}}) {
      const int64_t before = AllocatedBytes();
      const Backend backend(graph, config);
      EXPECT_NEAR(EstimateMemory(graph, config.network(), config.layout(graph)) /
                      (AllocatedBytes() - before),
                  1, 0.3);
    }
  }
  EXPECT_GT(EstimateMemory(Mlp(1 << 13, {1 << 13}, 2), {1 << 20, 1 << 16}, {}), 0x1p51);
}

TEST(SimdNetwork, RefusesTracesOfAnotherSize) {
  EXPECT_THAT(Backend(Mlp(1, {}, 1), {}).traces->Restore(std::vector<float>(3)),
              FailsWith("have 3 values, and this model's have 4"));
}

}  // namespace
}  // namespace eligo::simd
