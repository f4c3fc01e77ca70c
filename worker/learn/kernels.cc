#include "worker/learn/kernels.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

#include "core/random.h"
#include "core/vectorize.h"

namespace eligo {
namespace {

template <typename Real>
using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;

// 1/n!, as far as the type needs for |x| ≤ ln(2)/2.
template <typename Real>
constexpr auto kTaylor = [] {
  std::array<Real, sizeof(Real) == 4 ? 8 : 14> terms{};
  double factorial = 1;
  for (size_t n = 0; n < terms.size(); factorial *= ++n) terms[n] = 1 / factorial;
  return terms;
}();

// exp(x) = 2^k·exp(x − k·ln 2), with k the integer nearest to x/ln 2.
template <typename Real>
ELIGO_VECTORIZED void ExpLoop(std::span<const Real> x, std::span<Real> y) {
  using Limits = std::numeric_limits<Real>;
  constexpr int kFractionBits = Limits::digits - 1;
  // Adding this rounds to an integer, which is then in the sum's low bits.
  constexpr auto kRounder = static_cast<Real>(Bits<Real>{3} << (kFractionBits - 1));
  // The first part of ln 2 is short enough for its product with k to be exact.
  constexpr Real kLn2High = 0x1.62e4p-1;  // NOLINT(modernize-use-std-numbers)
  constexpr auto kLn2Low = static_cast<Real>(1.42860682030941723212e-6);
  constexpr Real kLowest = Limits::min_exponent * std::numbers::ln2_v<Real>;
  for (size_t i = 0; i < x.size(); ++i) {
    const Real rounded = x[i] * std::numbers::log2e_v<Real> + kRounder;
    const Real k = rounded - kRounder;
    const Real rest = x[i] - k * kLn2High - k * kLn2Low;
    Real sum = kTaylor<Real>.back();
    for (size_t n = kTaylor<Real>.size() - 1; n-- > 0;) sum = sum * rest + kTaylor<Real>[n];
    const auto power = std::bit_cast<Real>(
        (std::bit_cast<Bits<Real>>(rounded) + Limits::max_exponent - 1) << kFractionBits);
    y[i] = x[i] < kLowest ? 0 : sum * power;
  }
}

template <typename Real>
ELIGO_VECTORIZED bool AllFiniteLoop(std::span<const Real> values) {
  Bits<Real> faults = 0;
  for (const Real value : values)
    faults |= std::abs(value) <= std::numeric_limits<Real>::max() ? 0 : 1;
  return faults == 0;
}

template <typename Real>
ELIGO_VECTORIZED void StandardizeLoop(std::span<const float> x, std::span<const double> mean,
                                      std::span<const double> scale, double limit,
                                      std::span<Real> y) {
  for (size_t start = 0; start < x.size(); start += mean.size()) {
    const size_t count = std::min(mean.size(), x.size() - start);
    for (size_t i = 0; i < count; ++i) {
      const double value = (x[start + i] - mean[i]) * scale[i];
      const double floored = value < -limit ? -limit : value;
      y[start + i] = floored > limit ? limit : floored;
    }
  }
}

ELIGO_VECTORIZED void DrawOneEach(uint64_t seed, uint32_t first, uint64_t step,
                                  std::span<double> uniforms) {
  for (size_t env = 0; env < uniforms.size(); ++env) {
    uniforms[env] = RandomStream(seed, Purpose::kAction, first + env, step).Uniform();
  }
}

}  // namespace

void DrawActionUniforms(const EnvRange& range, uint64_t step, std::span<double> uniforms) {
  const size_t draws = uniforms.size() / range.count;
  if (draws == 1) return DrawOneEach(range.seed, range.first, step, uniforms);
  for (int env = 0; env < range.count; ++env) {
    RandomStream random(range.seed, Purpose::kAction, range.first + env, step);
    for (double& uniform : uniforms.subspan(env * draws, draws)) uniform = random.Uniform();
  }
}

template <typename Real>
void Exp(std::span<const Real> x, std::span<Real> y) {
  ExpLoop(x, y);
}

template <typename Real>
bool AllFinite(std::span<const Real> values) {
  return AllFiniteLoop(values);
}

template <typename Real>
void Standardize(std::span<const float> x, std::span<const double> mean,
                 std::span<const double> scale, double limit, std::span<Real> y) {
  StandardizeLoop(x, mean, scale, limit, y);
}

template <typename Real>
void ComputeTraceWeights(std::span<const Real> td_error, std::span<const Ending> ended, size_t envs,
                         Real decay, std::span<Real> gradient, std::span<Real> carry) {
  const auto rho = [&](size_t i) { return ended[i] == Ending::kNone ? decay : 0; };
  const size_t last_step = td_error.size() - envs;
  for (size_t i = last_step; i < td_error.size(); ++i) {
    gradient[i] = td_error[i];
    carry[i] = rho(i);
  }
  for (size_t i = last_step; i-- > 0;) {
    gradient[i] = td_error[i] + rho(i) * gradient[i + envs];
    carry[i] = rho(i) * carry[i + envs];
  }
}

template void Exp(std::span<const float>, std::span<float>);
template void Exp(std::span<const double>, std::span<double>);
template bool AllFinite(std::span<const float>);
template bool AllFinite(std::span<const double>);
template void Standardize(std::span<const float>, std::span<const double>, std::span<const double>,
                          double, std::span<float>);
template void Standardize(std::span<const float>, std::span<const double>, std::span<const double>,
                          double, std::span<double>);
template void ComputeTraceWeights(std::span<const float>, std::span<const Ending>, size_t, float,
                                  std::span<float>, std::span<float>);
template void ComputeTraceWeights(std::span<const double>, std::span<const Ending>, size_t, double,
                                  std::span<double>, std::span<double>);

}  // namespace eligo
