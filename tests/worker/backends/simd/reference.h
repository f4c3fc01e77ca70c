// What a backend must compute, in float64: each operation as plain loops from its definition, one
// sample at a time, and traces that decay and grow step by step.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/tensor/tensor_list.h"
#include "worker/network/network.h"

namespace eligo::simd {

// A network's batch, and how its traces behave.
struct BackendConfig {
  NetworkConfig network() const { return {envs, steps}; }
  TraceLayout layout(const Graph& graph) const { return {graph, carry_traces, equal_decay}; }

  int envs = 1;
  int steps = 1;
  bool carry_traces = true;
  bool equal_decay = false;
};

// The arguments of one rollout's calls to a backend, and the right answers.
struct Rollout {
  struct Terms {
    std::vector<float> output_gradient;
    std::vector<float> gradient_coefficient;
    std::vector<float> carry_coefficient;
  };

  TensorList parameters;
  std::vector<float> observations;  // [steps, envs, observation size]
  std::vector<float> extra_observations;
  std::array<Terms, kHeads> terms;

  std::vector<double> policy;
  std::vector<double> values;
  std::vector<double> extra_values;
  std::vector<double> gradient;
  std::vector<double> traces;  // After the rollout.
};

// Consecutive rollouts with random parameters, observations, output_gradient, TD errors and
// endings.
std::vector<Rollout> RandomRollouts(const Graph& graph, const BackendConfig& config, int count);

}  // namespace eligo::simd
