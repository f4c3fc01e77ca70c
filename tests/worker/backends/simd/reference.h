// What a backend must compute, in float64: each operation as plain loops from its definition, one
// sample at a time, and traces that decay and grow step by step.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "core/tensor_list.h"
#include "worker/backends/backend.h"

namespace eligo::simd {

// The arguments of one rollout's calls to a backend, and the right answers.
struct Rollout {
  struct Terms {
    std::vector<float> seeds;
    std::vector<float> gradient_weight;
    std::vector<float> carry_weight;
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

// Consecutive rollouts with random parameters, observations, seeds, TD errors and endings.
std::vector<Rollout> RandomRollouts(const Graph& graph, const BackendConfig& config, int count);

}  // namespace eligo::simd
