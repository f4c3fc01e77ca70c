#pragma once

namespace eligo {

// Of a stream of numbers.
struct Spread {
  // A negative variance marks an element of the observation that is not normalised.
  static constexpr double kRawVariance = -1;
  constexpr bool IsRaw() const { return variance < 0; }

  double count = 0;
  double mean = 0;
  double variance = 1;
};

// Chan, Golub and LeVeque's formula. The last bits depend on the order.
constexpr Spread Pool(const Spread& one, const Spread& other) {
  if (other.count == 0) return one;
  const double total = one.count + other.count;
  const double mine = one.count / total;
  const double theirs = other.count / total;
  const double gap = other.mean - one.mean;
  return {total, one.mean + theirs * gap,
          mine * one.variance + theirs * other.variance + mine * theirs * gap * gap};
}

}  // namespace eligo
