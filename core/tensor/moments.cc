#include "core/tensor/moments.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/base/vectorize.h"

namespace eligo {
namespace {

// Adds into zeroed `mean` and `variance`. Two passes, so a large mean costs the variance no digits.
template <typename Real>
ELIGO_VECTORIZED void Measure(std::span<const Real> rows, std::span<double> mean,
                              std::span<double> variance) {
  const size_t width = mean.size();
  const size_t count = rows.size() / width;
  for (size_t row = 0; row < rows.size(); row += width) {
    for (size_t i = 0; i < width; ++i) mean[i] += rows[row + i];
  }
  for (double& sum : mean) sum /= count;
  for (size_t row = 0; row < rows.size(); row += width) {
    for (size_t i = 0; i < width; ++i) {
      const double deviation = rows[row + i] - mean[i];
      variance[i] += deviation * deviation;
    }
  }
  for (double& sum : variance) sum /= count;
}

// The same sums a column at a time, which keeps them in a register where a row is under a vector.
template <typename Real>
void MeasureNarrow(std::span<const Real> rows, std::span<double> mean, std::span<double> variance) {
  const size_t width = mean.size();
  const size_t count = rows.size() / width;
  for (size_t column = 0; column < width; ++column) {
    double sum = 0;
    for (size_t i = column; i < rows.size(); i += width) sum += rows[i];
    const double center = mean[column] = sum / count;
    sum = 0;
    for (size_t i = column; i < rows.size(); i += width)
      sum += (rows[i] - center) * (rows[i] - center);
    variance[column] = sum / count;
  }
}

template <typename Real>
void Fill(std::span<const Real> rows, int64_t width, Buffer& buffer) {
  if (width == 0 || rows.empty()) return;
  const std::span<double> values = buffer.Mutable<double>();
  std::ranges::fill(values, 0);
  const size_t count = rows.size() / width;
  values[0] = count;
  (width < 4 ? MeasureNarrow<Real> : Measure<Real>)(rows, values.subspan(1, width),
                                                    values.last(width));
}

}  // namespace

Moments::Moments(int64_t width) : buffer_(Buffer::Zeros((1 + 2 * width) * sizeof(double))) {
  std::ranges::fill(buffer_.Mutable<double>().last(width), 1);
}

Moments Moments::Of(std::span<const float> rows, int64_t width) {
  Moments moments(width);
  Fill(rows, width, moments.buffer_);
  return moments;
}

Moments Moments::Of(std::span<const double> rows, int64_t width) {
  Moments moments(width);
  Fill(rows, width, moments.buffer_);
  return moments;
}

Moments Moments::FromParts(double count, std::span<const double> mean,
                           std::span<const double> variance) {
  Moments moments(mean.size());
  const std::span<double> values = moments.buffer_.Mutable<double>();
  values[0] = count;
  std::ranges::copy(variance, std::ranges::copy(mean, values.begin() + 1).out);
  return moments;
}

absl::StatusOr<Moments> Moments::FromBuffer(int64_t width, Buffer buffer) {
  if (buffer.size() != (1 + 2 * width) * sizeof(double)) {
    return absl::InvalidArgumentError(
        absl::StrCat("running statistics of ", buffer.size(), " bytes do not have width ", width));
  }
  Moments moments;
  moments.buffer_ = std::move(buffer);
  if (!std::ranges::all_of(moments.buffer_.As<double>(),
                           [](double x) { return std::isfinite(x); }) ||
      moments.count() < 0 || std::ranges::any_of(moments.variance(), [](double x) {
        return x < 0 && x != Spread::kRawVariance;
      })) {
    return absl::InvalidArgumentError(
        "running statistics are not finite, or have a negative variance");
  }
  return moments;
}

void Moments::Set(size_t column, double mean, double variance) {
  const std::span<double> values = buffer_.Mutable<double>();
  values[1 + column] = mean;
  values[1 + width() + column] = variance;
}

void Moments::Merge(const Moments& other, Spread (&pool)(const Spread&, const Spread&)) {
  if (other.count() == 0) return;
  const size_t columns = width();
  const std::span<double> values = buffer_.Mutable<double>();
  for (size_t i = 0; i < columns; ++i) {
    const Spread own = {values[0], values[1 + i], values[1 + columns + i]};
    if (own.IsRaw()) continue;
    const Spread pooled = pool(own, other[i]);
    values[1 + i] = pooled.mean;
    values[1 + columns + i] = pooled.variance;
  }
  values[0] += other.count();
}

}  // namespace eligo
