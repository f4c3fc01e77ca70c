#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "core/tensor/normalizer.h"
#include "worker/rollout/kernels.h"

namespace eligo {

// Turns raw observations into those that a network gets.
class Standardizer {
 public:
  Standardizer() = default;

  // The moments have width 0 if the job normalises nothing. It is quickest for so many `rows` at
  // once.
  Standardizer(const Moments& moments, int version, size_t rows = 1) {
    constexpr size_t kValues = 256;
    const size_t width = moments.width();
    if (width == 0) return;
    const size_t size = width * std::clamp<size_t>(kValues / width, 1, rows);
    for (std::vector<double>* values : {&mean_, &scale_, &limit_}) values->resize(size);
    for (size_t i = 0; i < width; ++i) {
      const Spread seen = moments[i];
      mean_[i] = seen.mean;
      scale_[i] = 1 / ObservationUnit(seen, version);
      limit_[i] = ObservationLimit(seen);
      all_raw_ &= seen.IsRaw();
    }
    for (std::vector<double>* values : {&mean_, &scale_, &limit_}) {
      for (size_t i = width; i < size; ++i) (*values)[i] = (*values)[i - width];
    }
  }

  // For any number of observations.
  template <typename Real>
  void Apply(std::span<const float> raw, std::span<Real> normalized) const {
    if (all_raw_) return void(std::ranges::copy(raw, normalized.begin()));
    Standardize(raw, mean_, scale_, limit_, normalized);
  }

 private:
  // Repeated over enough observations to fill a few vectors.
  std::vector<double> mean_;
  std::vector<double> scale_;
  std::vector<double> limit_;
  bool all_raw_ = true;
};

}  // namespace eligo
