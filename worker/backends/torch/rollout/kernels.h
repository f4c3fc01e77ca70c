// The parts of a device's rollout that are no model's: the same code as a CUDA kernel and as a
// loop. Every pointer is to the device's memory. They may throw.
#pragma once

#include <cstdint>
#include <string_view>

#include "worker/envs/step.h"
#include "worker/learn/episode.h"

namespace eligo::torch_backend {

// All that changes between rollouts. A recorded graph keeps its kernels' arguments, so they read
// this from memory.
struct Controls {
  uint64_t clock;
  double sharpness;  // 1/temperature
  double entropy_weight;
  double observation_limit;
  double reward_scale;
  double reward_limit;
};

// What the environments do. Each step's environments lie together.
struct Play {
  void* cuda_stream;  // Null on the CPU.
  EnvRange range;
  int64_t steps;
  int64_t width;        // Of an observation.
  int64_t policy_size;  // Of the actor's output.
  const Controls* controls;

  int choices;           // 0 if actions are continuous.
  const int32_t* sizes;  // [choices]
  const float* low;      // [policy_size/2]
  const float* high;

  float* observations;       // [steps + 1, envs, width]
  uint8_t* masks;            // [steps + 1, envs, policy_size], or null
  int32_t* chosen;           // [steps, envs, choices]
  float* amounts;            // [envs, policy_size/2]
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

// What the rule makes of it. Each environment's steps lie together, as Model has them.
template <typename Real>
struct Lesson {
  struct Weights {
    Real decay;
    Real* gradient;  // [envs, steps]
    Real* carry;
  };

  // Normalises the observations before that step, into `current` and `inputs`.
  void Observe(int step) const;
  // Draws its actions from `policy` [envs, policy_size], and keeps that in `policies`.
  void Choose(int step, const Real* policy) const;
  // After the last step, fills `successors`.
  void ObserveSuccessors() const;
  // From the critic's values of `inputs` and of `successors`, fills all below `policies`.
  void Assess(const Real* values, const Real* successor_values) const;
  // `counts` [steps, envs] is how many episodes have ended up to each sample. Writes the step,
  // environment, return and length of the last ones to `rows` [kReportedEpisodes, 4].
  void ListEpisodes(const int64_t* counts, double* rows) const;

  Play play;
  double gamma;
  double intensity_decay;
  const double* mean;  // [width]
  const double* scale;
  EpisodeProgress* episodes;  // [envs]

  Real* current;     // [envs, width]
  Real* inputs;      // [envs, steps, width]
  Real* successors;  // [envs, steps, width]: what each step led to, within its episode
  Real* policies;    // [envs, steps, policy_size]

  EpisodeProgress* progress;  // [envs, steps]: each step's episode, up to and with that step
  Real* intensities;          // [envs, steps]
  Real* td_errors;            // [envs, steps]
  double* entropies;          // [envs, steps]
  Real* seeds;                // [envs, steps, policy_size]
  Weights actor;
  Weights critic;
};

}  // namespace eligo::torch_backend
