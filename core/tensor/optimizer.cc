#include "core/tensor/optimizer.h"

#include <cmath>
#include <span>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"

namespace eligo {
namespace {

// By squaring, since the last bit of std::pow depends on the CPU.
double Power(double base, int64_t exponent) {
  double result = 1;
  for (; exponent > 0; exponent /= 2, base *= base) {
    if (exponent % 2 == 1) result *= base;
  }
  return result;
}

// θ ← θ + rate·g
template <typename Real>
ELIGO_VECTORIZED void Sgd(std::span<const Real> gradient, Real scale, Real rate, Real* values) {
  for (size_t i = 0; i < gradient.size(); ++i) values[i] += rate * (scale * gradient[i]);
}

// v ← α·v + (1 − α)·g²,   θ ← θ + rate·g / (√v + ε)
template <typename Real>
ELIGO_VECTORIZED void RmsProp(const v1::OptimizerSpec& spec, std::span<const Real> gradient,
                              Real scale, Real rate, Real* __restrict second,
                              Real* __restrict values) {
  const Real keep = spec.alpha();
  const Real take = 1 - spec.alpha();
  const Real epsilon = spec.epsilon();
  for (size_t i = 0; i < gradient.size(); ++i) {
    const Real g = scale * gradient[i];
    second[i] = keep * second[i] + take * g * g;
    values[i] += rate * g / (std::sqrt(second[i]) + epsilon);
  }
}

// m ← β₁·m + (1 − β₁)·g,   v ← β₂·v + (1 − β₂)·g²,   θ ← θ + rate·m̂ / (√v̂ + ε)
// where m̂ = m / (1 − β₁ᵗ) and v̂ = v / (1 − β₂ᵗ).
template <typename Real>
ELIGO_VECTORIZED void Adam(const v1::OptimizerSpec& spec, std::span<const Real> gradient,
                           Real scale, double rate, int64_t step, Real* __restrict first,
                           Real* __restrict second, Real* __restrict values) {
  const Real keep_first = spec.beta1();
  const Real take_first = 1 - spec.beta1();
  const Real keep_second = spec.beta2();
  const Real take_second = 1 - spec.beta2();
  const Real epsilon = spec.epsilon();
  const Real step_size = rate / (1 - Power(spec.beta1(), step));
  const Real unbias = 1 / std::sqrt(1 - Power(spec.beta2(), step));
  for (size_t i = 0; i < gradient.size(); ++i) {
    const Real g = scale * gradient[i];
    first[i] = keep_first * first[i] + take_first * g;
    second[i] = keep_second * second[i] + take_second * g * g;
    values[i] += step_size * first[i] / (std::sqrt(second[i]) * unbias + epsilon);
  }
}

absl::Status CheckCovers(const TensorList& list, const Manifest& gradient) {
  ELIGO_RETURN_IF_ERROR(list.manifest().CheckSameEntries(gradient));
  for (int entry = 0; entry < gradient.entries(); ++entry) {
    if (list.manifest()[entry].unset && !gradient[entry].unset) {
      return absl::InvalidArgumentError(
          absl::StrCat("\"", gradient[entry].name, "\" has a gradient, but is not learned"));
    }
  }
  return absl::OkStatus();
}

}  // namespace

OptimizerState OptimizerState::Initial(v1::OptimizerKind kind, const Manifest& learned) {
  OptimizerState state{.steps = std::vector<int64_t>(learned.entries())};
  if (kind == v1::OPTIMIZER_KIND_ADAM) state.first_moment = TensorList::Zeros(learned);
  if (kind != v1::OPTIMIZER_KIND_SGD) state.second_moment = TensorList::Zeros(learned);
  return state;
}

absl::Status Ascend(const v1::OptimizerSpec& spec, const TensorList& gradient, const StepSize& size,
                    OptimizerState& state, TensorList& parameters) {
  const Manifest& manifest = gradient.manifest();
  ELIGO_RETURN_IF_ERROR(CheckCovers(parameters, manifest));
  if (spec.kind() != v1::OPTIMIZER_KIND_SGD) {
    ELIGO_RETURN_IF_ERROR(CheckCovers(state.second_moment, manifest));
  }
  const FlushSubnormals flush;
  WithReal(manifest.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < manifest.entries(); ++entry) {
      if (manifest[entry].unset) continue;
      const auto values = [entry](TensorList& list) {
        return list.MutableValues<Real>(entry).data();
      };
      const std::span<const Real> g = gradient.Values<Real>(entry);
      const double rate =
          parameters.manifest()[entry].critic_only ? size.critic_learning_rate : size.learning_rate;
      const int64_t step = ++state.steps[entry];
      switch (spec.kind()) {
        case v1::OPTIMIZER_KIND_SGD:
          Sgd<Real>(g, size.gradient_scale, rate, values(parameters));
          break;
        case v1::OPTIMIZER_KIND_RMSPROP:
          RmsProp<Real>(spec, g, size.gradient_scale, rate, values(state.second_moment),
                        values(parameters));
          break;
        default:
          Adam<Real>(spec, g, size.gradient_scale, rate, step, values(state.first_moment),
                     values(state.second_moment), values(parameters));
      }
    }
  });
  return absl::OkStatus();
}

}  // namespace eligo
