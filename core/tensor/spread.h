#pragma once

namespace eligo {

// Of a stream of numbers.
struct Spread {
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
