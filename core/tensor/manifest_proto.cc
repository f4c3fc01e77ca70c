#include "core/tensor/manifest_proto.h"

namespace eligo {

v1::TensorManifest ToProto(const Manifest& manifest) {
  v1::TensorManifest proto;
  proto.set_data_type(manifest.type() == DataType::kFloat32 ? v1::DATA_TYPE_FLOAT32
                                                            : v1::DATA_TYPE_FLOAT64);
  for (const TensorInfo& tensor : manifest.tensors()) {
    v1::TensorInfo& info = *proto.add_tensors();
    info.set_name(tensor.name);
    info.mutable_shape()->Assign(tensor.shape.begin(), tensor.shape.end());
    info.set_unset(tensor.unset);
    info.set_critic_only(tensor.critic_only);
  }
  return proto;
}

absl::StatusOr<Manifest> FromProto(const v1::TensorManifest& proto) {
  const bool single = proto.data_type() == v1::DATA_TYPE_FLOAT32;
  if (!single && proto.data_type() != v1::DATA_TYPE_FLOAT64) {
    return absl::InvalidArgumentError("a tensor list is neither float32 nor float64");
  }
  std::vector<TensorInfo> tensors;
  for (const v1::TensorInfo& info : proto.tensors()) {
    tensors.push_back({.name = info.name(),
                       .shape = {info.shape().begin(), info.shape().end()},
                       .unset = info.unset(),
                       .critic_only = info.critic_only()});
  }
  return Manifest::Create(single ? DataType::kFloat32 : DataType::kFloat64, std::move(tensors));
}

}  // namespace eligo
