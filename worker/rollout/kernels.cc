#include "worker/rollout/kernels.h"

#include <algorithm>
#include <cstdint>

#include "core/base/portable_math.h"
#include "core/base/random.h"
#include "core/base/vectorize.h"
#include "worker/rollout/scaling.h"

namespace eligo {
namespace {

template <typename Real>
ELIGO_VECTORIZED void ExpLoop(std::span<const Real> x, std::span<Real> y) {
  for (size_t i = 0; i < x.size(); ++i) y[i] = portable::Exp(x[i]);
}

template <typename Real>
ELIGO_VECTORIZED void StandardizeLoop(std::span<const float> x, std::span<const double> mean,
                                      std::span<const double> scale, std::span<const double> limit,
                                      std::span<Real> y) {
  for (size_t start = 0; start < x.size(); start += mean.size()) {
    const size_t count = std::min(mean.size(), x.size() - start);
    for (size_t i = 0; i < count; ++i) {
      y[start + i] = Standardized(x[start + i], mean[i], scale[i], limit[i]);
    }
  }
}

ELIGO_VECTORIZED void DrawOneEach(uint64_t seed, uint32_t first, uint64_t step,
                                  std::span<double> uniforms) {
  for (size_t env = 0; env < uniforms.size(); ++env) {
    uniforms[env] = RandomStream(seed, Purpose::kAction, first + env, step).Uniform();
  }
}

ELIGO_VECTORIZED bool AreBytesLoop(std::span<const float> values) {
  int others = 0;
  for (const float value : values) {
    const float floored = value > 0 ? value : 0;
    others |= static_cast<float>(static_cast<int>(floored < 255 ? floored : 255)) != value;
  }
  return others == 0;
}

ELIGO_VECTORIZED void ToBytesLoop(std::span<const float> values, uint8_t* __restrict bytes) {
  for (size_t i = 0; i < values.size(); ++i) bytes[i] = static_cast<int>(values[i]);
}

ELIGO_VECTORIZED void FromBytesLoop(const uint8_t* __restrict bytes, std::span<float> values) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = bytes[i];
}

}  // namespace

void FromBytes(const uint8_t* bytes, std::span<float> values) { FromBytesLoop(bytes, values); }
bool AreBytes(std::span<const float> values) { return AreBytesLoop(values); }
void ToBytes(std::span<const float> values, uint8_t* bytes) { ToBytesLoop(values, bytes); }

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
void Standardize(std::span<const float> x, std::span<const double> mean,
                 std::span<const double> scale, std::span<const double> limit, std::span<Real> y) {
  StandardizeLoop(x, mean, scale, limit, y);
}

template void Exp(std::span<const float>, std::span<float>);
template void Exp(std::span<const double>, std::span<double>);
template void Standardize(std::span<const float>, std::span<const double>, std::span<const double>,
                          std::span<const double>, std::span<float>);
template void Standardize(std::span<const float>, std::span<const double>, std::span<const double>,
                          std::span<const double>, std::span<double>);

}  // namespace eligo
