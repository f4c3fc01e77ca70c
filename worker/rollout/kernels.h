// The rollout's loops over whole batches. They are vectorised, and give the same bits on every
// CPU. `Real` is float or double.
#pragma once

#include <cstdint>
#include <span>

#include "worker/envs/step.h"

namespace eligo {

// y = portable::Exp(x)
template <typename Real>
void Exp(std::span<const Real> x, std::span<Real> y);

// Each environment's first draws from its stream of actions at this step, as [envs, draws].
void DrawActionUniforms(const EnvRange& range, uint64_t step, std::span<double> uniforms);

// y = Standardized(x), where the other three repeat to the length of x.
template <typename Real>
void Standardize(std::span<const float> x, std::span<const double> mean,
                 std::span<const double> scale, std::span<const double> limit, std::span<Real> y);

// Whether each value is a whole number from 0 to 255, and such values as bytes.
bool AreBytes(std::span<const float> values);
void ToBytes(std::span<const float> values, uint8_t* bytes);
void FromBytes(const uint8_t* bytes, std::span<float> values);

}  // namespace eligo
