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
//   int Width() const;                                        // Only if options change the shape,
//   int MaxSteps() const;                                     // or the limit.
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

#include "core/base/portable_math.h"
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
using ActionOf = std::conditional_t<kIsDiscrete<Rules>, int32_t, float>;

template <typename Rules>
constexpr auto ShapeOf(const Rules& rules) {
  if constexpr (requires { rules.Width(); })
    return std::array{rules.Width()};
  else
    return Rules::kShape;
}

template <typename Rules>
constexpr size_t ObservationSize(const Rules& rules) {
  const auto shape = ShapeOf(rules);
  return std::accumulate(shape.begin(), shape.end(), 1, std::multiplies<>());
}

template <typename Rules>
constexpr int MaxStepsOf(const Rules& rules) {
  if constexpr (requires { rules.MaxSteps(); })
    return rules.MaxSteps();
  else
    return Rules::kMaxSteps;
}

// An option that is a number of steps, or a range of them with both ends.
struct StepRange {
  static constexpr int kMost = 1'000'000;
  bool operator==(const StepRange&) const = default;

  int least;
  int most;
};

// An option that is a standard deviation.
struct StandardDeviation {
  static constexpr int kMost = 1'000'000;
  double value = 0;
};

inline constexpr double kPi = std::numbers::pi;

// False for NaN.
constexpr bool IsWithin(double value, double bound) { return value >= -bound && value <= bound; }

constexpr double Clip(double value, double low, double high) {
  const double raised = value < low ? low : value;
  return raised > high ? high : raised;
}

using portable::Round;
using portable::SinCos;
using portable::SineCosine;

// The same direction, from -pi to pi.
constexpr double WrapAngle(double angle) { return angle - Round(angle * (0.5 / kPi)) * (2 * kPi); }

}  // namespace eligo
