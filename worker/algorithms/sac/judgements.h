#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "worker/model/soft_model.h"

namespace eligo::sac {

// What the twins think of a batch's options. It allocates only when it is made.
template <typename Real>
class Judgements {
 public:
  Judgements(const TwinShape& shape, size_t rows);

  // From the twins' output, [rows, 2, options, atoms].
  void Read(std::span<const Real> outputs);

  // A verdict is one twin's, on one option of one row. Its atoms begin at verdict·atoms in the
  // output.
  size_t Verdict(size_t row, size_t twin, size_t option) const {
    return (2 * row + twin) * options_ + option;
  }
  // That with the lower mean.
  size_t Lower(size_t row, size_t option) const {
    const size_t first = Verdict(row, 0, option);
    return means_[first] < means_[first + options_] ? first : first + options_;
  }

  double mean(size_t verdict) const { return means_[verdict]; }
  // Of its atoms, if it has several.
  std::span<const Real> shares(size_t verdict) const {
    return std::span(shares_).subspan(verdict * atoms_.size(), atoms_.size());
  }

  // Writes the slope of weight·mean in the verdict's outputs, into a gradient of the whole output.
  void WriteMeanSlope(size_t verdict, double weight, std::span<Real> gradient) const;

 private:
  const size_t options_;
  std::vector<Real> atoms_;  // Their values. Empty if there is only one.
  std::vector<Real> shares_;
  std::vector<Real> means_;
};

}  // namespace eligo::sac
