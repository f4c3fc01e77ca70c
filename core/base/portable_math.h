// Functions whose last bit the C library leaves to its version and to the CPU. These are
// plain arithmetic, so they give the same bits everywhere, and a loop over them can be vectorised.
#pragma once

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <type_traits>

namespace eligo::portable {

// 1/n!, as far as the type needs for |x| ≤ ln(2)/2.
template <typename Real>
constexpr auto TaylorTerms() {
  std::array<Real, sizeof(Real) == 4 ? 8 : 14> terms{};
  double factorial = 1;
  for (size_t n = 0; n < terms.size(); factorial *= ++n) terms[n] = 1 / factorial;
  return terms;
}

// To within two units in the last place, for an x whose result does not overflow. A result near or
// below the smallest normal number is 0.
//
//   exp(x) = 2^k·exp(x − k·ln 2), with k the integer nearest to x/ln 2
template <typename Real>
[[gnu::always_inline]] constexpr Real Exp(Real x) {
  using Limits = std::numeric_limits<Real>;
  using Bits = std::conditional_t<sizeof(Real) == 4, uint32_t, uint64_t>;
  constexpr int kFractionBits = Limits::digits - 1;
  // Adding this rounds to an integer, which is then in the sum's low bits.
  constexpr auto kRounder = static_cast<Real>(Bits{3} << (kFractionBits - 1));
  // The first part of ln 2 is short enough for its product with k to be exact.
  constexpr Real kLn2High = 0x1.62e4p-1;  // NOLINT(modernize-use-std-numbers)
  constexpr auto kLn2Low = static_cast<Real>(1.42860682030941723212e-6);
  constexpr Real kLowest = Limits::min_exponent * std::numbers::ln2_v<Real>;
  constexpr auto kTaylor = TaylorTerms<Real>();
  const Real rounded = x * std::numbers::log2e_v<Real> + kRounder;
  const Real k = rounded - kRounder;
  const Real rest = x - k * kLn2High - k * kLn2Low;
  Real sum = kTaylor.back();
  for (size_t n = kTaylor.size() - 1; n-- > 0;) sum = sum * rest + kTaylor[n];
  const auto power = std::bit_cast<Real>((std::bit_cast<Bits>(rounded) + Limits::max_exponent - 1)
                                         << kFractionBits);
  return x < kLowest ? 0 : sum * power;
}

// For a positive and finite x, to within a few units in the last place.
//
//   ln(m·2^k) = k·ln 2 + 2·(s + s³/3 + s⁵/5 + …), with s = (m − 1)/(m + 1) and m near 1
inline double Log(double x) {
  int k = 0;
  double m = std::frexp(x, &k);
  if (m < 1 / std::numbers::sqrt2) {
    m *= 2;
    --k;
  }
  const double s = (m - 1) / (m + 1);
  double sum = 0;
  for (int n = 23; n > 0; n -= 2) sum = sum * s * s + 1.0 / n;
  return k * std::numbers::ln2 + 2 * s * sum;
}

// To the nearest integer: the sum has no room for a fraction.
constexpr double Round(double value) { return value + 0x1.8p52 - 0x1.8p52; }

struct SineCosine {
  double sin;
  double cos;
};

// Within 1e-15 for angles up to a million, and without a branch.
constexpr SineCosine SinCos(double angle) {
  // The head of pi/2 is short enough for an exact product.
  constexpr double kQuarterHead = 0x1.921fb544p0;
  constexpr double kQuarterTail = 0x1.0b4611a626331p-34;
  const double quarters = Round(angle * (2 / std::numbers::pi));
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

}  // namespace eligo::portable
