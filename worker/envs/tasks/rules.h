// What a built-in task is made of. Its rules are a small struct of constexpr functions on one
// environment's state. They call no library, so that the compiler can vectorise them across a
// batch, a CUDA kernel can call them, and every machine gets the same bits.
//
//   static constexpr std::string_view kName;
//   static constexpr std::array<int, N> kShape;   // Of an observation.
//   static constexpr int kMaxSteps;
//   static constexpr int kActions;                // Or: static constexpr float kActionBound;
//   struct State;                                 // Plain numbers, without padding.
//
//   State Reset(RandomStream& random) const;
//   Outcome Step(State& state, int action) const;             // Or a float action.
//   void Observe(const State& state, float* out) const;
//   bool IsValid(const State& state) const;                   // Whether Step and Observe take it.
//   bool IsLegal(const State& state, int action) const;       // Only in a masked task.
//   void VisitOptions(auto visit);                            // Only in a task that has any.
//
// Local structs are not const: GCC would keep them in memory, and not vectorise.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <numbers>
#include <numeric>
#include <string_view>
#include <type_traits>

#include "core/base/random.h"

namespace eligo {

struct Outcome {
  double reward;
  bool terminated;
};

template <typename Rules>
inline constexpr bool kIsDiscrete = requires { Rules::kActions; };
template <typename Rules>
inline constexpr bool kIsMasked = requires { &Rules::IsLegal; };
template <typename Rules>
inline constexpr size_t kObservationSize =
    std::accumulate(Rules::kShape.begin(), Rules::kShape.end(), 1, std::multiplies<>());
template <typename Rules>
using ActionOf = std::conditional_t<kIsDiscrete<Rules>, int32_t, float>;

inline constexpr double kPi = std::numbers::pi;

// False for NaN.
constexpr bool IsWithin(double value, double bound) { return value >= -bound && value <= bound; }

constexpr double Clip(double value, double low, double high) {
  const double raised = value < low ? low : value;
  return raised > high ? high : raised;
}

// To the nearest integer: the sum has no room for a fraction.
constexpr double Round(double value) { return value + 0x1.8p52 - 0x1.8p52; }

// The same direction, from -pi to pi.
constexpr double WrapAngle(double angle) { return angle - Round(angle * (0.5 / kPi)) * (2 * kPi); }

struct SineCosine {
  double sin;
  double cos;
};

// Within 1e-15 for angles up to a million, and without a branch.
constexpr SineCosine SinCos(double angle) {
  // The head of pi/2 is short enough for an exact product.
  constexpr double kQuarterHead = 0x1.921fb544p0;
  constexpr double kQuarterTail = 0x1.0b4611a626331p-34;
  const double quarters = Round(angle * (2 / kPi));
  const double x = angle - quarters * kQuarterHead - quarters * kQuarterTail;

  // Taylor's series on [-pi/4, pi/4], in pairs of terms to shorten the chain of dependencies.
  const double x2 = x * x;
  const double x4 = x2 * x2;
  const double x8 = x4 * x4;
  const double sin = x * ((1 - x2 * (1.0 / 6)) + x4 * (1.0 / 120 - x2 * (1.0 / 5040)) +
                          x8 * ((1.0 / 362880 - x2 * (1.0 / 39916800)) +
                                x4 * (1.0 / 6227020800 - x2 * (1.0 / 1307674368000))));
  const double cos =
      (1 - x2 * 0.5) + x4 * (1.0 / 24 - x2 * (1.0 / 720)) +
      x8 * ((1.0 / 40320 - x2 * (1.0 / 3628800)) +
            x4 * (1.0 / 479001600 - x2 * (1.0 / 87178291200)) + x8 * (1.0 / 20922789888000));

  // Rotates by the quarter turns, from -2 to 2, whose own sine and cosine are 0, 1 or -1.
  const double turn = quarters - 4 * Round(0.25 * quarters);
  const double turn_cos = 1 - (turn < 0 ? -turn : turn);
  const double turn_sin = turn * (1 + turn_cos);
  return {sin * turn_cos + cos * turn_sin, cos * turn_cos - sin * turn_sin};
}

}  // namespace eligo
