#include "worker/export/onnx_curves.h"

#include <cmath>
#include <numbers>
#include <vector>

namespace eligo::onnx {

Value Curves::Apply(op::Activation activation, const Value& x, int64_t rank) {
  const auto of = [&](std::string_view function, const Value& y) {
    return out_.Apply(function, {y});
  };
  using enum op::Activation;
  switch (activation) {
    case kTanh:
      return of("Tanh", x);
    case kRelu:
      return of("Relu", x);
    case kLeakyRelu:
      return out_.Apply("Max", {x, out_.Apply("Mul", {x, Real(op::kLeakySlope)})});
    case kGelu:
      return out_.Apply("Mul", {x, NormalCdf(x, rank)});
    case kSigmoid:
      // ONNX Runtime fuses x·Sigmoid(x) into an operator that it lacks in float64.
      return real_ == Type::kFloat32 ? of("Sigmoid", x) : of("Reciprocal", OneOverSigmoid(x));
    case kElu:
      if (real_ == Type::kFloat32) return of("Elu", x);
      return out_.Apply("Add",
                        {of("Relu", x),
                         out_.Apply("Sub", {of("Exp", out_.Apply("Min", {x, Real(0)})), Real(1)})});
    case kSilu:
      return out_.Apply("Div", {x, OneOverSigmoid(x)});
    case kSoftplus:
      if (real_ == Type::kFloat32) return of("Softplus", x);
      return out_.Apply("Add", {of("Relu", x), of("Log", OneOverSigmoid(of("Abs", x)))});
    case kExp:
      return of("Exp", x);
    case kLog:
      return of("Log", x);
    case kSqrt:
      return of("Sqrt", x);
    case kAbs:
      return of("Abs", x);
    case kReciprocal:
      return of("Reciprocal", x);
    case kTrunc:
      return out_.Cast(out_.Cast(x, Type::kInt64), real_);
    case kPositive:
      return out_.Cast(out_.Apply("Greater", {x, Real(0)}), real_);
    case kDetach:
      break;
  }
  return x;
}

Value Curves::OneOverSigmoid(const Value& x) {
  return out_.Apply("Add", {out_.Apply("Exp", {out_.Apply("Neg", {x})}), Real(1)});
}

// In float64 it is the Fourier series of Φ, which within ±kReach is exact to rounding:
//
//   Φ(x) = 1/2 + h·x/2π + Σ exp(−(n·h)²/2)·sin(n·h·x)/(n·π),   n = 1, 2, …
//
// Past ±kReach, Φ is within 1e-17 of 0 or 1, and so is all that the period 2π/h folds back.
Value Curves::NormalCdf(const Value& x, int64_t rank) {
  using std::numbers::pi;
  if (real_ == Type::kFloat32) {
    const Value erf = out_.Apply("Erf", {out_.Apply("Div", {x, Real(std::numbers::sqrt2)})});
    return out_.Apply("Mul", {out_.Apply("Add", {erf, Real(1)}), Real(0.5)});
  }
  constexpr double kReach = 8.5;
  constexpr double kStep = pi / kReach;
  constexpr int kTerms = 24;
  std::vector<double> frequencies;
  std::vector<double> amplitudes;
  for (int n = 1; n <= kTerms; ++n) {
    frequencies.push_back(n * kStep);
    amplitudes.push_back(std::exp(-n * kStep * n * kStep / 2) / (n * pi));
  }
  const Value near = out_.Apply("Clip", {x, Real(-kReach), Real(kReach)});
  const Value last_axis = out_.Integers({rank + 1});
  const Value angles = out_.Apply("Mul", {out_.Apply("Unsqueeze", {near, last_axis}),
                                          out_.Reals(real_, frequencies, {kTerms})});
  const Value waves =
      out_.Apply("Mul", {out_.Apply("Sin", {angles}), out_.Reals(real_, amplitudes, {kTerms})});
  const Value line = out_.Apply("Add", {out_.Apply("Div", {near, Real(2 * kReach)}), Real(0.5)});
  return out_.Apply("Add", {line, out_.Apply("ReduceSum", {waves, last_axis}, {{"keepdims", 0}})});
}

}  // namespace eligo::onnx
