#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "core/tensor/spread.h"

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

  Spread operator[](size_t column) const { return {count(), mean()[column], variance()[column]}; }
  void Set(size_t column, double mean, double variance);

  // Takes in another stream of the same width, column by column. A raw column stays so.
  void Merge(const Moments& other, Spread (&pool)(const Spread&, const Spread&) = Pool);

 private:
  Buffer buffer_;  // The count, the means, the variances.
};

}  // namespace eligo
