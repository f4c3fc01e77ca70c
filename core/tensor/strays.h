// Keeps stray readings, such as a sensor's placeholder for "no echo", out of the running statistics
// of an observation's element. The model still sees them, clipped. Devices call these functions
// too.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "core/base/random.h"
#include "core/tensor/spread.h"

namespace eligo {

// A stray is at least so many standard deviations from the other readings.
inline constexpr double kStrayDistance = 30;

// The readings outside it are strays.
struct Fence {
  constexpr bool Holds(double reading) const { return low <= reading && reading <= high; }
  constexpr bool IsOpen() const { return low == -HUGE_VAL; }

  double low = -HUGE_VAL;
  double high = HUGE_VAL;
  double least_variance = 0;  // Of the readings within it.
};

// Some of a rollout's readings, ascending and each only once, so that a placeholder is one of them
// however often it comes.
class DistinctReadings {
 public:
  template <typename Reading>
  ELIGO_ANYWHERE DistinctReadings(int64_t samples, Reading reading) {
    constexpr int64_t kMostLooks = 1024;
    constexpr int64_t kStride = 2654435761;  // A prime, which visits all samples, far apart.
    for (int64_t look = 0; look < samples && look < kMostLooks && size_ < kMost; ++look) {
      const float value = reading(look * kStride % samples);
      if (!std::isnan(value)) Insert(value);
    }
  }

  constexpr int size() const { return size_; }
  constexpr Fence Range() const { return {values_[0], values_[std::max(size_, 1) - 1]}; }

  // The narrowest range that holds all but one to three of them. There must be at least three.
  constexpr Fence Bulk() const {
    const int spared = std::min(1 + size_ / 8, 3);
    Fence bulk;
    for (int first = 0; first <= spared; ++first) {
      const Fence range = {values_[first], values_[size_ - 1 - spared + first]};
      if (range.high - range.low < bulk.high - bulk.low) bulk = range;
    }
    return bulk;
  }

 private:
  static constexpr int kMost = 32;

  constexpr void Insert(float value) {
    int place = 0;
    while (place < size_ && values_[place] < value) ++place;
    if (place < size_ && values_[place] == value) return;
    for (int i = size_++; i > place; --i) values_[i] = values_[i - 1];
    values_[place] = value;
  }

  float values_[kMost] = {};
  int size_ = 0;
};

// For the first two values of an element. If one dwarfs the other, it may be a placeholder, so the
// smaller one gives the scale for now. Otherwise they are a flag's.
ELIGO_ANYWHERE inline Fence FenceOfPair(const Fence& both) {
  const double smaller = std::fabs(both.low) < std::fabs(both.high) ? both.low : both.high;
  if (smaller == 0 || both.high - both.low <= kStrayDistance * std::fabs(smaller)) return {};
  return {smaller, smaller, smaller * smaller / 16};
}

// For a rollout whose readings, strays and all, have that spread. `reading(sample)` is NaN for an
// idle step.
template <typename Reading>
ELIGO_ANYWHERE Fence FenceOf(const Spread& running, const Spread& rollout, int64_t samples,
                             Reading reading) {
  if (running.IsRaw()) return {};
  const double variance = running.count > 0 ? running.variance : 0;
  const double shift = rollout.mean - running.mean;
  if (rollout.variance == 0 || rollout.variance + shift * shift <= 4 * variance) return {};

  const DistinctReadings distinct(samples, reading);
  const double reach = kStrayDistance * std::sqrt(variance);
  if (distinct.size() < 3) {
    const Fence both = distinct.Range();
    if (variance == 0) return FenceOfPair(both);
    // This may be a rare flag, whose two distances from the mean multiply to its variance.
    const double product = std::fabs((both.high - running.mean) * (running.mean - both.low));
    if (product <= kStrayDistance * variance) return {};
    return {running.mean - reach, running.mean + reach};
  }
  const Fence bulk = distinct.Bulk();
  const double margin = kStrayDistance * (bulk.high - bulk.low) / 3;  // It is about 3 σ wide.
  const Fence own = {bulk.low - margin, bulk.high + margin};
  if (variance == 0) return own;
  return {std::fmin(own.low, running.mean - reach), std::fmax(own.high, running.mean + reach)};
}

// The mean of an element that has never varied, once its value has been forgotten.
inline constexpr double kForgottenMean = 0x1p126;

// As Pool, unless one of the two is nothing but a placeholder, over and over.
constexpr Spread PoolWithoutStray(const Spread& one, const Spread& other) {
  const Spread pooled = Pool(one, other);
  if (one.mean == kForgottenMean) return {pooled.count, other.mean, other.variance};
  if (one.count == 0 || (one.variance == 0) == (other.variance == 0)) return pooled;
  const Spread& varying = one.variance > 0 ? one : other;
  const double gap = other.mean - one.mean;
  if (gap * gap <= kStrayDistance * kStrayDistance * varying.variance) return pooled;
  return {pooled.count, varying.mean, varying.variance};
}

}  // namespace eligo
