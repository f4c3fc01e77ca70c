#pragma once

#include <optional>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "core/tensor/manifest.h"

namespace eligo {

// Named tensors in one buffer: parameters, a gradient, a trace or an optimiser's moment. Copies are
// cheap, as Buffer's are. Every operation gives the same bits on every CPU.
class TensorList {
 public:
  TensorList() = default;
  static TensorList Zeros(const Manifest& manifest);
  static TensorList Uninitialized(const Manifest& manifest);
  // Fails unless the buffer has the manifest's size.
  static absl::StatusOr<TensorList> FromBuffer(const Manifest& manifest, Buffer buffer);

  TensorList ZerosLike() const { return Zeros(manifest_); }

  const Manifest& manifest() const { return manifest_; }
  const Buffer& buffer() const { return buffer_; }

  std::string_view Bytes(int entry) const {
    const size_t width = SizeOf(manifest_.type());
    return buffer_.bytes().substr(manifest_.offset(entry) * width, manifest_.size(entry) * width);
  }

  // `Real` must be the manifest's type. An unset entry is empty.
  template <typename Real>
  std::span<const Real> Values(int entry) const {
    return buffer_.As<Real>().subspan(manifest_.offset(entry), manifest_.size(entry));
  }
  template <typename Real>
  std::span<Real> MutableValues(int entry) {
    return buffer_.Mutable<Real>().subspan(manifest_.offset(entry), manifest_.size(entry));
  }
  template <typename Real>
  std::span<Real> MutableValues() {
    return buffer_.Mutable<Real>();
  }

  // this ← factor·this
  void Scale(double factor);

  // this ← decay·this + weight·term, the update of a trace. An entry that is unset in one list
  // counts as absent from the sum, and one that is unset in both stays unset. Fails, changing
  // nothing, unless the lists have the same entries.
  absl::Status DecayAndAdd(double decay, const TensorList& term, double weight = 1);
  absl::Status Add(const TensorList& term) { return DecayAndAdd(1, term); }

  // The Euclidean norm over all tensors, summed in float64.
  double Norm() const;

  // Where the first NaN or infinity is, as "actor.0.weight[3] is nan".
  std::optional<std::string> FindNonFinite() const;

 private:
  TensorList(Manifest manifest, Buffer buffer)
      : manifest_(std::move(manifest)), buffer_(std::move(buffer)) {}

  // Gives zeros to each unset entry that is set in `other`.
  void SetSlotsOf(const Manifest& other);

  Manifest manifest_;
  Buffer buffer_;
};

}  // namespace eligo
