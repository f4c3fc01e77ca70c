#include "worker/algorithms/sac/judgements.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "core/base/vectorize.h"
#include "worker/rollout/kernels.h"

namespace eligo::sac {
namespace {

// So many partial results run side by side, in an order that does not depend on the CPU.
constexpr size_t kPartials = 8;

template <typename Real>
ELIGO_VECTORIZED void TakeOffLargest(std::span<const Real> logits, size_t size,
                                     Real* __restrict exponents) {
  for (size_t first = 0; first < logits.size(); first += size) {
    const Real* const own = &logits[first];
    std::array<Real, kPartials> partial;
    partial.fill(own[0]);
    size_t i = 0;
    for (; i + kPartials <= size; i += kPartials) {
      for (size_t k = 0; k < kPartials; ++k)
        partial[k] = own[i + k] > partial[k] ? own[i + k] : partial[k];
    }
    Real largest = std::ranges::max(partial);
    for (; i < size; ++i) largest = std::max(largest, own[i]);
    for (i = 0; i < size; ++i) exponents[first + i] = own[i] - largest;
  }
}

// Scales each run of exponentials to a sum of 1, and writes its mean of the atoms.
template <typename Real>
ELIGO_VECTORIZED void ToShares(std::span<const Real> atoms, std::span<Real> means,
                               Real* __restrict shares) {
  const size_t size = atoms.size();
  for (Real& mean : means) {
    std::array<Real, kPartials> totals = {};
    std::array<Real, kPartials> moments = {};
    size_t i = 0;
    for (; i + kPartials <= size; i += kPartials) {
      for (size_t k = 0; k < kPartials; ++k) {
        totals[k] += shares[i + k];
        moments[k] += shares[i + k] * atoms[i + k];
      }
    }
    Real total = std::accumulate(totals.begin(), totals.end(), Real{0});
    Real moment = std::accumulate(moments.begin(), moments.end(), Real{0});
    for (; i < size; ++i) {
      total += shares[i];
      moment += shares[i] * atoms[i];
    }
    const Real factor = 1 / total;
    for (i = 0; i < size; ++i) shares[i] *= factor;
    mean = moment * factor;
    shares += size;
  }
}

}  // namespace

template <typename Real>
Judgements<Real>::Judgements(const TwinShape& shape, size_t rows)
    : options_(shape.options),
      atoms_(shape.atoms > 1 ? shape.atoms : 0),
      shares_(2 * rows * options_ * atoms_.size()),
      means_(2 * rows * options_) {
  for (size_t i = 0; i < atoms_.size(); ++i) atoms_[i] = AtomValue(i, shape.atoms);
}

template <typename Real>
void Judgements<Real>::Read(std::span<const Real> outputs) {
  if (atoms_.empty()) return void(std::ranges::copy(outputs, means_.begin()));
  TakeOffLargest(outputs, atoms_.size(), shares_.data());
  Exp<Real>(shares_, shares_);
  ToShares<Real>(atoms_, means_, shares_.data());
}

template <typename Real>
void Judgements<Real>::WriteMeanSlope(size_t verdict, double weight,
                                      std::span<Real> gradient) const {
  if (atoms_.empty()) gradient[verdict] = weight;
  const size_t first = verdict * atoms_.size();
  const auto scale = static_cast<Real>(weight);
  const Real mean = means_[verdict];
  for (size_t i = 0; i < atoms_.size(); ++i) {
    gradient[first + i] = scale * shares_[first + i] * (atoms_[i] - mean);
  }
}

template class Judgements<float>;
template class Judgements<double>;

}  // namespace eligo::sac
