// Plays the reference's rollouts on a backend, and checks what it answers.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tests/worker/backends/simd/reference.h"

namespace eligo::simd {

// A tenth of what docs/algorithm.md allows.
inline constexpr double kTolerance = 1e-5;

// Runs the check once on each instruction set that is compiled in and that this machine has.
void OnEveryTarget(const std::function<void()>& check);

// What a backend answers in one rollout.
struct Answers {
  Answers(const Graph& graph, const Rollout& rollout)
      : policy(rollout.policy.size()),
        values(rollout.values.size()),
        extra_values(rollout.extra_values.size()),
        traces(rollout.traces.size()),
        gradient(TensorList::Uninitialized(graph.gradient)) {}

  std::vector<float> policy;
  std::vector<float> values;
  std::vector<float> extra_values;
  std::vector<float> traces;
  TensorList gradient;
};

struct Backend {
  Backend(const Graph& graph, const BackendConfig& config);

  std::unique_ptr<Network<float>> network;
  std::unique_ptr<Traces<float>> traces;
};

// All of a rollout but the backward pass.
void PlayForward(Network<float>& network, int steps, const Rollout& rollout, Answers& answers);
void Play(const Backend& backend, const BackendConfig& config, const Rollout& rollout,
          Answers& answers);

void ExpectRight(const Graph& graph, const BackendConfig& config, const Rollout& rollout,
                 const Answers& answers);

}  // namespace eligo::simd
