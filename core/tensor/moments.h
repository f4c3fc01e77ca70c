#pragma once

#include <cmath>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"

namespace eligo {

// The count, mean and variance of a stream of vectors, in float64. Before the first vector the mean
// is 0 and the variance 1. Copies are cheap, as Buffer's are.
class Moments {
 public:
  Moments() : Moments(0) {}
  explicit Moments(int64_t width);
  // Of the rows of a [count, width] matrix.
  static Moments Of(std::span<const float> rows, int64_t width);
  static Moments Of(std::span<const double> rows, int64_t width);
  static Moments FromParts(double count, std::span<const double> mean,
                           std::span<const double> variance);
  // Fails unless the buffer is that of valid moments of this width.
  static absl::StatusOr<Moments> FromBuffer(int64_t width, Buffer buffer);

  int64_t width() const { return buffer_.As<double>().size() / 2; }
  double count() const { return buffer_.As<double>()[0]; }
  std::span<const double> mean() const { return buffer_.As<double>().subspan(1, width()); }
  std::span<const double> variance() const { return buffer_.As<double>().last(width()); }
  const Buffer& buffer() const { return buffer_; }

  // Takes in another stream of the same width. The last bits depend on the order of merging.
  void Merge(const Moments& other);

 private:
  Buffer buffer_;  // The count, the means, the variances.
};

// What scales a job's observations and rewards. It is part of the snapshot. A part that the job
// turns off has width 0.
//
//   observation ← clip((observation − mean) / sqrt(variance + kEpsilon), ±kClip)
//   reward      ← clip(reward / sqrt(variance of the discounted return + kEpsilon), ±kClip)
struct Normalizer {
  static constexpr double kEpsilon = 1e-8;
  static constexpr double kClip = 10;

  // These also hold for a part that is turned off.
  static double Scale(const Moments& part, size_t index) {
    return part.width() == 0 ? 1 : 1 / std::sqrt(part.variance()[index] + kEpsilon);
  }
  static double Limit(const Moments& part) { return part.width() == 0 ? HUGE_VAL : kClip; }

  Moments observations;
  Moments returns;

  void Merge(const Normalizer& other) {
    observations.Merge(other.observations);
    returns.Merge(other.returns);
  }
};

}  // namespace eligo
