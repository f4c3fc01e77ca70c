// Shorthands for tensor lists in tests.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/tensor/tensor_list.h"

namespace eligo {

inline TensorInfo Weight() { return {.name = "weight", .shape = {1, 2}}; }
inline TensorInfo Bias() { return {.name = "bias", .shape = {1}}; }
inline TensorInfo UnsetWeight() { return {.name = "weight", .shape = {1, 2}, .unset = true}; }
inline TensorInfo UnsetBias() { return {.name = "bias", .shape = {1}, .unset = true}; }

template <typename Real>
TensorList ListOf(std::vector<TensorInfo> tensors, const std::vector<Real>& values) {
  const Manifest manifest = Manifest::Create(kDataTypeOf<Real>, std::move(tensors)).value();
  Buffer buffer = Buffer::Uninitialized(values.size() * sizeof(Real));
  std::ranges::copy(values, buffer.Mutable<Real>().begin());
  return TensorList::FromBuffer(manifest, std::move(buffer)).value();
}

template <typename Real>
TensorList NormalList(std::vector<TensorInfo> tensors, RandomStream& random) {
  TensorList list =
      TensorList::Zeros(Manifest::Create(kDataTypeOf<Real>, std::move(tensors)).value());
  for (Real& value : list.MutableValues<Real>()) value = static_cast<Real>(random.Normal());
  return list;
}

template <typename Real>
std::vector<Real> ValuesOf(const TensorList& list) {
  const auto values = list.buffer().As<Real>();
  return {values.begin(), values.end()};
}

inline RandomStream TestStream(uint64_t seed) { return {seed, Purpose::kAction, 0, 0}; }

}  // namespace eligo
