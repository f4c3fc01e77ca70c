#pragma once

#include <cstdint>

#include "worker/device/play.h"
#include "worker/rollout/episode.h"
#include "worker/rollout/sample_math.h"

namespace eligo::torch_backend {

// What Player does on the CPU, with the same random streams. Each environment's steps lie
// together, as Model has them.
template <typename Real>
struct Acting {
  // Normalises the observations before that step, into `current` and `inputs`.
  void Observe(int step) const;
  // Draws its actions from `policy` [envs, policy_size], and keeps that in `policies`.
  void Choose(int step, const Real* policy) const;
  // After the last step, fills `successors`.
  void ObserveSuccessors() const;
  // As Distribution::Gradient, but with each sample's entropy apart, [envs, steps].
  void Gradient(const Objective<Real>* objectives, Real* gradient, double* entropies) const;
  // `progress` [envs, steps] is each step's episode, up to and with that step, and `counts` [steps,
  // envs] how many have ended up to each sample. Writes the step, environment, return and length of
  // the last ones to `rows` [kReportedEpisodes, 4].
  void ListEpisodes(const EpisodeProgress* progress, const int64_t* counts, double* rows) const;

  Play play;
  const double* mean;  // [width]
  const double* scale;

  Real* current;     // [envs, width]
  Real* inputs;      // [envs, steps, width]
  Real* successors;  // [envs, steps, width]: what each step led to, within its episode
  Real* policies;    // [envs, steps, policy_size]
  Real* exponents;   // The same shape, for discrete actions.
  Real* exponentials;
};

}  // namespace eligo::torch_backend
