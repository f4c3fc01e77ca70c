// A rollout's environments in a device's memory. Here and in the other kernels' headers, every
// pointer is to that memory, a function is the same code as a CUDA kernel and as a loop, and any
// may throw.
#pragma once

#include <cstdint>
#include <string_view>

#include "core/tensor/action_units.h"
#include "worker/envs/step.h"
#include "worker/rollout/scaling.h"

namespace eligo::torch_backend {

// All that changes between rollouts. A recorded graph keeps its kernels' arguments, so they read
// this from memory.
struct Controls {
  uint64_t clock;
  double temperature;
  double entropy_weight;
  double observation_limit;
  RewardScaling reward_scaling;
};

// What the environments do. Each step's environments lie together.
struct Play {
  void* cuda_stream;  // Null on the CPU.
  EnvRange range;
  int64_t steps;
  int64_t width;        // Of an observation.
  int64_t policy_size;  // Of the actor's output.
  const Controls* controls;

  int choices;
  int64_t options;           // Of all choices.
  int64_t dimensions;        // Of the continuous actions.
  const int32_t* sizes;      // [choices]
  const ActionUnits* units;  // [dimensions]

  float* observations;       // [steps + 1, envs, width]
  uint8_t* masks;            // [steps + 1, envs, options], or null
  int32_t* chosen;           // [steps, envs, choices]
  float* amounts;            // [envs, dimensions]
  float* last_observations;  // [steps, envs, width], where an episode ended
  double* rewards;           // [steps, envs]
  Ending* endings;           // [steps, envs]
};

struct BuiltinOnDevice {
  int64_t max_steps;
  const void* rules;
  void* states;
  BuiltinMemory::Episode* episodes;
};

// Takes the actions of that step, as BuiltinBatch does.
void StepBuiltin(std::string_view name, const BuiltinOnDevice& task, const Play& play, int step);

}  // namespace eligo::torch_backend
