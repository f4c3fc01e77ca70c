// The safetensors format: the length of a JSON header, the header, and the tensors' bytes.
#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/tensor/manifest.h"

namespace eligo {

struct StoredTensor {
  std::string type;  // Such as "F32".
  Shape shape;
  std::string_view bytes;

  // Converts from F16, BF16, F32 or F64. `values` must have the tensor's size.
  template <typename Real>
  absl::Status CopyTo(std::span<Real> values) const;
};

// It owns none of the tensors' bytes.
struct Safetensors {
  std::map<std::string, StoredTensor> tensors;
  std::map<std::string, std::string> metadata;
};

// Every tensor of the result lies within `file`, and a floating-point one has the bytes that its
// shape needs. Fails with InvalidArgument.
absl::StatusOr<Safetensors> ParseSafetensors(std::string_view file);

// Fails as ParseSafetensors would on its contents, and reads only the header.
absl::Status CheckSafetensorsFile(const std::filesystem::path& path);

// Replaces the file atomically.
absl::Status WriteSafetensors(const std::filesystem::path& path, const Safetensors& contents);

}  // namespace eligo
