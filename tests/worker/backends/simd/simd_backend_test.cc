// What the backend promises whatever its layers: restoring, memory and refusals.
#include "worker/backends/simd/simd_backend.h"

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

TEST(SimdBackend, GoesOnFromRestoredTracesWithTheSameBits) {
  const Graph graph = MixedGraph();
  const BackendConfig config = {5, 4};
  const std::vector<Rollout> rollouts = RandomRollouts(graph, config, 2);
  OnEveryTarget([&] {
    const auto original = MakeBackend(graph, config);
    Answers before(graph, rollouts[0]);
    Play(*original, config, rollouts[0], before);
    const auto restored = MakeBackend(graph, config);
    ASSERT_OK(restored->RestoreTraces(before.traces));

    Answers expected(graph, rollouts[1]);
    Answers actual(graph, rollouts[1]);
    Play(*original, config, rollouts[1], expected);
    Play(*restored, config, rollouts[1], actual);
    ExpectRight(graph, config, rollouts[1], actual);
    EXPECT_TRUE(actual.gradient.buffer() == expected.gradient.buffer());
    EXPECT_EQ(actual.traces, expected.traces);
    EXPECT_EQ(*restored->TraceSquareSum(), *original->TraceSquareSum());
  });
}

TEST(SimdBackend, AllocatesNothingInTheLoop) {
  const Graph graph = MixedGraph();
  for (const bool carried : {false, true}) {
    const BackendConfig config = {5, 4, carried};
    const Rollout rollout = RandomRollouts(graph, config, 1).front();
    Answers answers(graph, rollout);
    const int64_t at_start = AllocatedBytes();
    const auto backend = MakeBackend(graph, config);
    const int64_t before = AllocatedBytes();
    Play(*backend, config, rollout, answers);
    EXPECT_EQ(AllocatedBytes(), before);
    EXPECT_GT(before, at_start);
  }
}

TEST(SimdBackend, EstimatesItsMemory) {
  for (const Graph& graph : {Mlp(4, {64, 64}, 2), Mlp(300, {256}, 17, kGelu), MixedGraph()}) {
    for (const BackendConfig& config : {BackendConfig{64, 8, true}, {16, 128, false}}) {
      const int64_t before = AllocatedBytes();
      const auto backend = MakeBackend(graph, config);
      EXPECT_NEAR(EstimateMemory(graph, config) / (AllocatedBytes() - before), 1, 0.3);
    }
  }
  EXPECT_GT(EstimateMemory(Mlp(1 << 13, {1 << 13}, 2), {1 << 20, 1 << 16}), 0x1p51);
}

TEST(SimdBackend, RefusesTracesOfAnotherSize) {
  EXPECT_THAT(MakeBackend(Mlp(1, {}, 1), {})->RestoreTraces(std::vector<float>(3)),
              FailsWith("have 3 values, and this model's have 4"));
}

TEST(SimdBackend, NamesTheFirstNodeThatItCannotRun) {
  Graph graph = Mlp(4, {4, 4}, 2);
  for (const int node : {2, 4}) {
    graph.nodes[node].operation = op::Multiply{};
    graph.nodes[node].kind = "multiply";
  }
  EXPECT_THAT(CheckSupported(graph), FailsWith("node \"n2\" is a multiply"));
  EXPECT_EQ(CheckSupported(graph).code(), absl::StatusCode::kUnimplemented);
}

}  // namespace
}  // namespace eligo::simd
