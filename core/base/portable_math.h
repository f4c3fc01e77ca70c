// Functions whose last bit the C library leaves to its version and to the processor. These are
// plain arithmetic, so they give the same bits everywhere, and a loop over them can be vectorised.
#pragma once

#include <array>
#include <bit>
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

}  // namespace eligo::portable
