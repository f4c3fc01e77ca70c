// Manifests on the wire. Apart from manifest.h, which the backends use without Protobuf.
#pragma once

#include "absl/status/statusor.h"
#include "core/tensor/manifest.h"
#include "eligo/v1/tensor.pb.h"

namespace eligo {

v1::TensorManifest ToProto(const Manifest& manifest);
absl::StatusOr<Manifest> FromProto(const v1::TensorManifest& proto);

}  // namespace eligo
