#pragma once

#include <cmath>
#include <cstdint>

#include "core/base/portable_math.h"
#include "worker/device/kernels/rollout.h"
#include "worker/rollout/sample_math.h"

namespace eligo::device {

// The policy's distribution for each of some samples, and the action that each took.
template <typename Real>
struct Policies {
  static Policies Allocate(Operations& device, const ActionSpace& space, int64_t rows) {
    return {.space = space,
            .exponents = device.Allocate<Real>(rows * space.options),
            .exponentials = device.Allocate<Real>(rows * space.options),
            .chosen = device.Allocate<int32_t>(rows * space.choices),
            .noises = device.Allocate<gaussian::Noise>(rows * space.dimensions)};
  }

  // Sets a row's choices. The caller sets its `chosen` and its `noises`. `mask` may be null.
  ELIGO_ANYWHERE void SetLogits(int64_t row, const Real* logits, const uint8_t* mask,
                                Real sharpness) const {
    const int64_t start = row * space.options;
    for (int choice = 0, at = 0; choice < space.choices; at += space.sizes[choice++]) {
      categorical::Exponents(logits + at, mask == nullptr ? nullptr : mask + at,
                             space.sizes[choice], sharpness, exponents + start + at);
    }
    for (int64_t i = start; i < start + space.options; ++i) {
      exponentials[i] = portable::Exp(exponents[i]);
    }
  }

  ELIGO_ANYWHERE double LogProbability(int64_t row) const {
    double sum = 0;
    for (int64_t i = 0, at = row * space.options; i < space.choices; at += space.sizes[i++]) {
      sum += categorical::LogProbability(exponents + at,
                                         categorical::Total(exponentials + at, space.sizes[i]),
                                         chosen[row * space.choices + i]);
    }
    for (int64_t i = 0; i < space.dimensions; ++i) sum += NoiseOf(row, i).LogProbability();
    return sum;
  }

  ELIGO_ANYWHERE double Entropy(int64_t row) const {
    double sum = 0;
    for (int64_t i = 0, at = row * space.options; i < space.choices; at += space.sizes[i++]) {
      const double total = categorical::Total(exponentials + at, space.sizes[i]);
      sum += std::log(total) -
             categorical::MeanExponent(exponents + at, exponentials + at, space.sizes[i], total);
    }
    for (int64_t i = 0; i < space.dimensions; ++i) sum += NoiseOf(row, i).Entropy();
    return sum;
  }

  // Writes the objective's gradient at the actor's output.
  ELIGO_ANYWHERE void Gradient(int64_t row, Objective<Real> objective, Real sharpness,
                               Real* gradient) const {
    Real* const at_means = gradient + space.options;
    for (int64_t i = 0; i < space.dimensions; ++i) {
      NoiseOf(row, i).Gradient(objective, at_means[i], at_means[space.dimensions + i]);
    }
    objective.scale *= sharpness;  // From the exponents to the logits.
    const int64_t start = row * space.options;
    for (int64_t i = 0, at = 0; i < space.choices; at += space.sizes[i++]) {
      const Real* const own = exponentials + start + at;
      categorical::Gradient(exponents + start + at, own, space.sizes[i],
                            categorical::Total(own, space.sizes[i]),
                            chosen[row * space.choices + i], objective, gradient + at);
    }
  }

  constexpr gaussian::Noise& NoiseOf(int64_t row, int64_t dimension) const {
    return noises[row * space.dimensions + dimension];
  }

  ActionSpace space;
  Real* exponents;  // [rows, options]
  Real* exponentials;
  int32_t* chosen;          // [rows, choices]
  gaussian::Noise* noises;  // [rows, dimensions]
};

}  // namespace eligo::device
