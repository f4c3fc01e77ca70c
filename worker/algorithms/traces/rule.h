// Actor-critic with eligibility traces, a sample at a time (docs/algorithm.md). The shard on the
// CPU and the kernels on a device both call these. From each step's TD error δ:
//
//   z_v ← γ·λ_critic·z_v + ∇V(s)
//   z_p ← γ·λ_actor·z_p + I·∇[log π(a|s) + entropy_weight·sign(δ)·H(π(·|s))]
//   G   ← G + δ·(z_p + critic_weight·z_v)
//
// No trace is formed step by step. Traces::Learn gets the same sums from each step's gradient at
// the two outputs, and from its Coefficients.
#pragma once

#include <array>

#include "worker/envs/step.h"
#include "worker/model/head.h"
#include "worker/rollout/sample_math.h"

namespace eligo::traces {

// What stays the same for all of a job's rollouts.
struct Rule {
  double gamma = 1;
  double intensity_decay = 1;  // I ← intensity_decay·I
  // It goes into the gradient at the critic's output, so that one trace can hold both heads' sum.
  double critic_weight = 1;
  std::array<double, kHeads> decay{};  // γ·λ
};

// What a step adds to the actor's trace is the gradient of this.
template <typename Real>
constexpr Objective<Real> ActorObjective(Real intensity, Real entropy_weight, Real td_error) {
  return {.scale = intensity,
          .entropy = td_error > 0   ? entropy_weight
                     : td_error < 0 ? -entropy_weight
                                    : 0};
}

// How much of a step's gradient goes into G, and how much into the trace that is carried out. The
// defaults are those after the rollout's last step.
template <typename Real>
struct Coefficients {
  // Those of the step before.
  //
  //   A_t = δ_t + ρ_t·A_{t+1}     W_t = ρ_t·W_{t+1}     ρ_t = 0 if the episode ended at t, else γ·λ
  constexpr Coefficients Before(Real td_error, Ending ending, Real decay) const {
    const Real rho = ending == Ending::kNone ? decay : 0;
    return {td_error + rho * gradient, rho * carry};
  }

  Real gradient = 0;  // A
  Real carry = 1;     // W
};

}  // namespace eligo::traces
