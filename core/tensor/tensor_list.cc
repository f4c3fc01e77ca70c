#include "core/tensor/tensor_list.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "core/tensor/optimizer_rule.h"

namespace eligo {
namespace {

template <typename Real>
ELIGO_VECTORIZED void ScaleValues(std::span<Real> values, Real factor) {
  for (Real& value : values) value *= factor;
}

template <typename Real>
ELIGO_VECTORIZED void DecayAndAddValues(std::span<Real> values, Real decay,
                                        std::span<const Real> term, Real weight) {
  for (size_t i = 0; i < values.size(); ++i) values[i] = decay * values[i] + weight * term[i];
}

// The number of partial sums is fixed, so the order of additions does not follow the vector width.
template <typename Real>
ELIGO_VECTORIZED double SumOfSquares(std::span<const Real> values) {
  using Four [[gnu::vector_size(4 * sizeof(double))]] = double;
  constexpr size_t kLanes = kNormLanes;
  Four vectors[kLanes / 4] = {};
  size_t i = 0;
  for (; i + kLanes <= values.size(); i += kLanes) {
#pragma GCC unroll 8  // So that the sums stay in registers.
    for (size_t k = 0; k < kLanes / 4; ++k) {
      const Real* const from = &values[i + 4 * k];
      const Four four = {from[0], from[1], from[2], from[3]};
      vectors[k] += four * four;
    }
  }
  auto sums = std::bit_cast<std::array<double, kLanes>>(vectors);
  for (; i < values.size(); ++i) sums[i % kLanes] += double{values[i]} * values[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0);
}

template <typename Real>
ELIGO_VECTORIZED bool AllFinite(std::span<const Real> values) {
  int faults = 0;
  for (const Real value : values) faults |= !std::isfinite(value);
  return faults == 0;
}

}  // namespace

TensorList TensorList::Zeros(const Manifest& manifest) {
  return {manifest, Buffer::Zeros(manifest.bytes())};
}

TensorList TensorList::Uninitialized(const Manifest& manifest) {
  return {manifest, Buffer::Uninitialized(manifest.bytes())};
}

absl::StatusOr<TensorList> TensorList::FromBuffer(const Manifest& manifest, Buffer buffer) {
  if (buffer.size() != manifest.bytes()) {
    return absl::InvalidArgumentError(absl::StrCat("a tensor list has ", buffer.size(),
                                                   " bytes, and its manifest ", manifest.bytes()));
  }
  return TensorList(manifest, std::move(buffer));
}

void TensorList::Scale(double factor) {
  WithReal(manifest_.type(), [&]<typename Real>(Real) {
    ScaleValues(MutableValues<Real>(), static_cast<Real>(factor));
  });
}

absl::Status TensorList::DecayAndAdd(double decay, const TensorList& term, double weight) {
  const bool alike = manifest_ == term.manifest_;
  if (!alike) {
    ELIGO_RETURN_IF_ERROR(manifest_.CheckSameEntries(term.manifest_));
    SetSlotsOf(term.manifest_);
  }
  WithReal(manifest_.type(), [&]<typename Real>(Real) {
    if (alike) {
      return DecayAndAddValues<Real>(MutableValues<Real>(), decay, term.buffer_.As<Real>(), weight);
    }
    for (int entry = 0; entry < manifest_.entries(); ++entry) {
      const std::span<Real> values = MutableValues<Real>(entry);
      if (term.manifest_[entry].unset) {
        ScaleValues<Real>(values, decay);
      } else {
        DecayAndAddValues<Real>(values, decay, term.Values<Real>(entry), weight);
      }
    }
  });
  return absl::OkStatus();
}

void TensorList::SetSlotsOf(const Manifest& other) {
  std::vector<TensorInfo> tensors = manifest_.tensors();
  for (int entry = 0; entry < other.entries(); ++entry) tensors[entry].unset &= other[entry].unset;
  TensorList wider = Zeros(*Manifest::Create(manifest_.type(), std::move(tensors)));
  WithReal(manifest_.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < other.entries(); ++entry) {
      std::ranges::copy(Values<Real>(entry), wider.MutableValues<Real>(entry).begin());
    }
  });
  *this = std::move(wider);
}

double TensorList::Norm() const {
  return std::sqrt(WithReal(manifest_.type(),
                            [&]<typename Real>(Real) { return SumOfSquares(buffer_.As<Real>()); }));
}

std::optional<std::string> TensorList::FindNonFinite() const {
  return WithReal(manifest_.type(), [&]<typename Real>(Real) -> std::optional<std::string> {
    if (AllFinite(buffer_.As<Real>())) return std::nullopt;
    for (int entry = 0;; ++entry) {
      const std::span<const Real> values = Values<Real>(entry);
      const auto fault = std::ranges::find_if(values, [](Real x) { return !std::isfinite(x); });
      if (fault != values.end()) {
        return absl::StrCat(manifest_[entry].name, "[", fault - values.begin(), "] is ", *fault);
      }
    }
  });
}

}  // namespace eligo
