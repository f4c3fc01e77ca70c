// Activations and their derivatives. They use only operations whose results IEEE 754 fixes, so two
// CPUs that run the same target agree to the bit.
#if defined(ELIGO_SIMD_ACTIVATIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef ELIGO_SIMD_ACTIVATIONS_INL_H_
#undef ELIGO_SIMD_ACTIVATIONS_INL_H_
#else
#define ELIGO_SIMD_ACTIVATIONS_INL_H_
#endif

#include <cmath>
#include <type_traits>

#include "hwy/contrib/math/math-inl.h"
#include "worker/backends/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace eligo::simd::HWY_NAMESPACE {

// The coefficients rise in degree.
template <typename... Floats>
HWY_INLINE Vector Polynomial(Vector x, float constant, Floats... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return Splat(constant);
  } else {
    return hn::MulAdd(Polynomial(x, higher...), x, Splat(constant));
  }
}

// Each curve has Value(x), and Slope(y) of its output unless it says otherwise.

struct Tanh {
  // x·P(x²)/Q(x²), a minimax fit on |x| ≤ 9 with a relative error of 2.2e-8 before rounding. Past 9
  // it is ±1, plus 0·x so that an overflow upstream is not hidden.
  static HWY_INLINE Vector Value(Vector x) {
    const Vector square = hn::Mul(x, x);
    const Vector p =
        Polynomial(square, 1, 1.338398038e-1F, 3.498996202e-3F, 2.066126468e-5F, 1.341982495e-8F);
    const Vector q =
        Polynomial(square, 1, 4.671730186e-1F, 2.589020685e-2F, 3.291038580e-4F, 7.804730595e-7F);
    const Vector fit = hn::Div(hn::Mul(x, p), q);
    const auto far = hn::Gt(square, Splat(81));
    if (HWY_LIKELY(hn::AllFalse(Tag(), far))) return fit;
    return hn::IfThenElse(far, hn::MulAdd(Zero(), x, hn::CopySignToAbs(Splat(1), x)), fit);
  }
  static HWY_INLINE Vector Slope(Vector y) { return hn::NegMulAdd(y, y, Splat(1)); }
};

struct Sigmoid {
  static HWY_INLINE Vector Value(Vector x) {
    const Vector half = Splat(0.5F);
    return hn::MulAdd(half, Tanh::Value(hn::Mul(half, x)), half);
  }
  static HWY_INLINE Vector Slope(Vector y) { return hn::NegMulAdd(y, y, y); }
};

// x·Φ(x) with the exact normal distribution: Φ(x) = sigmoid(2x·R(x²)), where R is a minimax fit
// that leaves an error of 3e-8 in Φ. Past |x| = 6, Φ rounds to 0 or 1.
struct Gelu {
  static constexpr float kR[] = {7.978849415e-1F,  3.633308450e-2F, -3.259487921e-5F,
                                 -5.530624427e-5F, 3.964756021e-6F, -1.322645027e-7F,
                                 1.756211937e-9F};

  static HWY_INLINE Vector Square(Vector x) { return hn::Min(hn::Mul(x, x), Splat(36)); }
  static HWY_INLINE Vector Phi(Vector x) {
    const Vector r = Polynomial(Square(x), kR[0], kR[1], kR[2], kR[3], kR[4], kR[5], kR[6]);
    return hn::MulAdd(Splat(0.5F), Tanh::Value(hn::Mul(x, r)), Splat(0.5F));
  }
  static HWY_INLINE Vector Value(Vector x) { return hn::Mul(x, Phi(x)); }
  // Of the input.
  static HWY_INLINE Vector Slope(Vector x) {
    const Vector inner = Polynomial(Square(x), 2 * kR[0], 6 * kR[1], 10 * kR[2], 14 * kR[3],
                                    18 * kR[4], 22 * kR[5], 26 * kR[6]);
    const Vector phi = Phi(x);
    return hn::MulAdd(x, hn::Mul(Sigmoid::Slope(phi), inner), phi);
  }
};

// A product rather than a maximum, which would drop a NaN.
struct Rectifier {
  float slope;

  HWY_INLINE Vector Value(Vector x) const { return hn::Mul(x, Slope(x)); }
  HWY_INLINE Vector Slope(Vector y) const {
    return hn::IfThenElse(hn::Gt(y, Zero()), Splat(1), Splat(slope));
  }
};

// Highway's functions take only finite values, within a range.
HWY_INLINE Vector KeepingNan(Vector x, Vector y) { return hn::IfThenElse(hn::IsNaN(x), x, y); }

struct Exp {
  static HWY_INLINE Vector Value(Vector x) {
    return KeepingNan(x, hn::Exp(Tag(), hn::Clamp(x, Splat(-105), Splat(89))));
  }
  static HWY_INLINE Vector Slope(Vector y) { return y; }
};

struct Elu {
  static HWY_INLINE Vector Value(Vector x) {
    return hn::IfThenElse(hn::Lt(x, Zero()), hn::Expm1(Tag(), hn::Clamp(x, Splat(-20), Zero())), x);
  }
  static HWY_INLINE Vector Slope(Vector y) { return hn::Min(hn::Add(y, Splat(1)), Splat(1)); }
};

// The next four have the slope of their input.

struct Silu {
  static HWY_INLINE Vector Value(Vector x) { return hn::Mul(x, Sigmoid::Value(x)); }
  static HWY_INLINE Vector Slope(Vector x) {
    const Vector gate = Sigmoid::Value(x);
    return hn::MulAdd(x, Sigmoid::Slope(gate), gate);
  }
};

struct Softplus {
  static HWY_INLINE Vector Value(Vector x) {
    const Vector bend = hn::Log1p(Tag(), Exp::Value(hn::Neg(hn::Abs(x))));
    return KeepingNan(x, hn::Add(hn::Max(x, Zero()), bend));
  }
  static HWY_INLINE Vector Slope(Vector x) { return Sigmoid::Value(x); }
};

struct Log {
  static HWY_INLINE Vector Value(Vector x) {
    // The root is NaN below 0, and as infinite as its input.
    const Vector outside = hn::IfThenElse(hn::Eq(x, Zero()), Splat(-HUGE_VALF), hn::Sqrt(x));
    return hn::IfThenElse(hn::And(hn::Gt(x, Zero()), hn::IsFinite(x)), hn::Log(Tag(), x), outside);
  }
  static HWY_INLINE Vector Slope(Vector x) {
    return hn::IfThenZeroElse(hn::Eq(x, Zero()), hn::Div(Splat(1), x));
  }
};

struct Abs {
  static HWY_INLINE Vector Value(Vector x) { return hn::Abs(x); }
  static HWY_INLINE Vector Slope(Vector x) {
    return hn::IfThenZeroElse(hn::Eq(x, Zero()), hn::CopySignToAbs(Splat(1), x));
  }
};

struct Sqrt {
  static HWY_INLINE Vector Value(Vector x) { return hn::Sqrt(x); }
  static HWY_INLINE Vector Slope(Vector y) { return hn::Mul(Splat(0.5F), Log::Slope(y)); }
};

struct Reciprocal {
  static HWY_INLINE Vector Value(Vector x) { return hn::Div(Splat(1), x); }
  static HWY_INLINE Vector Slope(Vector y) { return hn::Neg(hn::Mul(y, y)); }
};

struct Clamp {
  float min;
  float max;

  HWY_INLINE Vector Value(Vector x) const {
    return KeepingNan(x, hn::Clamp(x, Splat(min), Splat(max)));
  }
  // Of the input.
  HWY_INLINE Vector Slope(Vector x) const {
    return hn::IfThenElseZero(hn::Eq(x, Value(x)), Splat(1));
  }
};

struct Flat {};
struct Trunc : Flat {
  static HWY_INLINE Vector Value(Vector x) { return hn::Trunc(x); }
};
struct Positive : Flat {
  static HWY_INLINE Vector Value(Vector x) {
    return hn::IfThenElseZero(hn::Gt(x, Zero()), Splat(1));
  }
};
struct Detach : Flat {
  static HWY_INLINE Vector Value(Vector x) { return x; }
};

// These could make a row's padding infinite, so they leave it alone.
template <typename Function>
inline constexpr bool kUnbounded =
    std::is_same_v<Function, Exp> || std::is_same_v<Function, Log> ||
    std::is_same_v<Function, Sqrt> || std::is_same_v<Function, Reciprocal>;

template <typename Function>
void ActivateWith(Function function, Index rows, Index size, In in, Out out) {
  for (Index row = 0; row < rows; ++row, in.data += in.stride, out.data += out.stride) {
    for (Index j = 0; j < size; j += kLanes) {
      Store(function.Value(Load(in.data + j)), out.data + j,
            kUnbounded<Function> ? size - j : kLanes);
    }
  }
}

template <typename Function>
HWY_INLINE Vector ErrorThrough(Function function, Vector error, Vector at) {
  if constexpr (std::is_base_of_v<Flat, Function>) {
    return Zero();  // Even of an infinite error, which a slope of 0 would turn into NaN.
  } else {
    return hn::Mul(error, function.Slope(at));
  }
}

template <typename Function>
void ActivateBackwardWith(Function function, Index rows, Index size, In at, In error, Out in_error,
                          bool accumulate) {
  for (Index row = 0; row < rows; ++row) {
    const float* const point = at.data + row * at.stride;
    const float* const from = error.data + row * error.stride;
    float* const to = in_error.data + row * in_error.stride;
    Index j = 0;
    // Four vectors a turn, or the loop's own instructions would be the limit.
    for (; !accumulate && j + 4 * kLanes <= size; j += 4 * kLanes) {
      ELIGO_UNROLLED for (Index k = 0; k < 4 * kLanes; k += kLanes) {
        Store(ErrorThrough(function, Load(from + j + k), Load(point + j + k)), to + j + k);
      }
    }
    for (; j < size; j += kLanes) {
      StoreOrAdd(ErrorThrough(function, Load(from + j), Load(point + j)), to + j, kLanes,
                 accumulate);
    }
  }
}

// The table of elementwise functions.
template <typename Work>
HWY_INLINE void WithCurve(Activation activation, const Work& work) {
  switch (activation.curve) {
    case Curve::kTanh:
      return work(Tanh{});
    case Curve::kSigmoid:
      return work(Sigmoid{});
    case Curve::kGelu:
      return work(Gelu{});
    case Curve::kRectifier:
      return work(Rectifier{activation.slope});
    case Curve::kElu:
      return work(Elu{});
    case Curve::kSilu:
      return work(Silu{});
    case Curve::kSoftplus:
      return work(Softplus{});
    case Curve::kExp:
      return work(Exp{});
    case Curve::kLog:
      return work(Log{});
    case Curve::kSqrt:
      return work(Sqrt{});
    case Curve::kAbs:
      return work(Abs{});
    case Curve::kReciprocal:
      return work(Reciprocal{});
    case Curve::kTrunc:
      return work(Trunc{});
    case Curve::kPositive:
      return work(Positive{});
    case Curve::kDetach:
      return work(Detach{});
    case Curve::kClamp:
      return work(Clamp{activation.min, activation.max});
  }
}

inline void Activate(Activation activation, Index rows, Index size, In in, Out out) {
  WithCurve(activation, [&](auto curve) HWY_ATTR { ActivateWith(curve, rows, size, in, out); });
}

inline void ActivateBackward(Activation activation, Index rows, Index size, In at, In error,
                             Out in_error, bool accumulate) {
  WithCurve(activation, [&](auto curve) HWY_ATTR {
    ActivateBackwardWith(curve, rows, size, at, error, in_error, accumulate);
  });
}

}  // namespace eligo::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
