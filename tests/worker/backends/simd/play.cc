#include "tests/worker/backends/simd/play.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <set>

#include "hwy/targets.h"
#include "tests/support/status.h"
#include "worker/backends/simd/simd_network.h"
#include "worker/network/trace_layout.h"

namespace eligo::simd {
namespace {

// ‖actual − expected‖/‖expected‖ over `size` values from `offset` of each of `rows` rows.
double RelativeError(std::span<const float> actual, const std::vector<double>& expected,
                     int64_t offset, int64_t size, int64_t rows = 1) {
  double error = 0;
  double norm = std::numeric_limits<double>::min();
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t begin = row * (expected.size() / rows) + offset;
    const float* got = actual.data() + begin;
    for (const double* want = expected.data() + begin; want < expected.data() + begin + size;
         ++want, ++got) {
      error += (*got - *want) * (*got - *want);
      norm += *want * *want;
    }
  }
  return std::sqrt(error / norm);
}

double RelativeError(std::span<const float> actual, const std::vector<double>& expected) {
  return RelativeError(actual, expected, 0, std::ssize(expected));
}

}  // namespace

void OnEveryTarget(const std::function<void()>& check) {
  std::set<std::string> seen;
  for (int64_t targets = hwy::SupportedTargets(); targets != 0; targets &= targets - 1) {
    hwy::SetSupportedTargetsForTest(targets);
    if (!seen.insert(InstructionSet()).second) continue;
    SCOPED_TRACE(InstructionSet());
    check();
  }
  hwy::SetSupportedTargetsForTest(0);
}

Backend::Backend(const Graph& graph, const BackendConfig& config)
    : network(MakeNetwork(graph, config.network())),
      traces(network->MakeTraces(config.layout(graph)).value()) {}

void PlayForward(Network<float>& network, int steps, const Rollout& rollout, Answers& answers) {
  const size_t in = rollout.observations.size() / steps;
  const size_t out = answers.policy.size() / steps;
  ASSERT_OK(network.SetParameters(rollout.parameters));
  for (int step = 0; step < steps; ++step) {
    ASSERT_OK(network.Act(step, std::span(rollout.observations).subspan(step * in, in), {},
                          std::span(answers.policy).subspan(step * out, out)));
  }
  ASSERT_OK(network.Values(rollout.extra_observations, {}, answers.extra_values));
  ASSERT_OK(network.BatchValues(answers.values));
}

void Play(const Backend& backend, const BackendConfig& config, const Rollout& rollout,
          Answers& answers) {
  PlayForward(*backend.network, config.steps, rollout, answers);
  std::array<HeadTerms<float>, kHeads> terms;
  for (const Head head : {kActor, kCritic}) {
    const Rollout::Terms& given = rollout.terms[head];
    terms[head] = {given.output_gradient, given.gradient_coefficient, given.carry_coefficient};
  }
  ASSERT_OK(backend.traces->Learn(terms, answers.gradient));
  ASSERT_OK(backend.traces->Save(answers.traces));
}

void ExpectRight(const Graph& graph, const BackendConfig& config, const Rollout& rollout,
                 const Answers& answers) {
  EXPECT_LT(RelativeError(answers.policy, rollout.policy), kTolerance);
  EXPECT_LT(RelativeError(answers.values, rollout.values), kTolerance);
  EXPECT_LT(RelativeError(answers.extra_values, rollout.extra_values), kTolerance);
  const TraceLayout layout = config.layout(graph);
  for (int entry = 0; entry < graph.gradient.entries(); ++entry) {
    const int64_t size = graph.gradient.size(entry);
    EXPECT_LT(RelativeError(answers.gradient.buffer().As<float>(), rollout.gradient,
                            graph.gradient.offset(entry), size),
              kTolerance)
        << "gradient of " << graph.gradient[entry].name;
    for (const int64_t offset : layout.offsets[entry]) {
      if (offset == kNone) continue;
      EXPECT_LT(RelativeError(answers.traces, rollout.traces, offset, size, config.envs),
                kTolerance)
          << "trace of " << graph.gradient[entry].name;
    }
  }
}

}  // namespace eligo::simd
