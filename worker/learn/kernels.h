// The rollout's loops over whole batches. They are vectorised, and give the same bits on every
// processor. `Real` is float or double.
#pragma once

#include <cstdint>
#include <span>

#include "worker/envs/environment.h"

namespace eligo {

// y = exp(x) for x ≤ 0, to within two units in the last place. A result near or below the smallest
// normal number is 0.
template <typename Real>
void Exp(std::span<const Real> x, std::span<Real> y);

// Each environment's first draws from its stream of actions at this step, as [envs, draws].
void DrawActionUniforms(const EnvRange& range, uint64_t step, std::span<double> uniforms);

template <typename Real>
bool AllFinite(std::span<const Real> values);

// y = clip((x − mean)·scale, ±limit), where `mean` and `scale` repeat to the length of x.
template <typename Real>
void Standardize(std::span<const float> x, std::span<const double> mean,
                 std::span<const double> scale, double limit, std::span<Real> y);

// Weights that turn per-step gradients into a rollout's gradient and its carried trace
// (docs/algorithm.md).
//
//   gradient[t] = td_error[t] + rho[t]·gradient[t + 1]     gradient[steps] = 0
//   carry[t]    = rho[t]·carry[t + 1]                      carry[steps] = 1
//   rho[t]      = ended[t] ? 0 : decay
//
// All spans are [steps, envs].
template <typename Real>
void ComputeTraceWeights(std::span<const Real> td_error, std::span<const Ending> ended, size_t envs,
                         Real decay, std::span<Real> gradient, std::span<Real> carry);

}  // namespace eligo
