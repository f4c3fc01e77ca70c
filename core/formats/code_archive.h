// The archive of a job's `env.code` (docs/environments.md): a zip file, named by its SHA-256. The
// Python package packs the same bytes, and only the bridge to Gymnasium unpacks them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo {

inline constexpr size_t kMaxCodeBytes = size_t{256} << 20;
inline constexpr size_t kMaxCodeFiles = 20'000;
// With room for the files' headers.
inline constexpr size_t kMaxArchiveBytes = kMaxCodeBytes + (size_t{32} << 20);

// `entries` are files and folders within `base`, or one .zip file, which is then the archive. The
// result depends only on the files' paths, contents and whether they are executable. Fails before
// reading any if they pass a limit, or if a path or a link leaves `base`.
absl::StatusOr<std::string> PackCode(const std::filesystem::path& base,
                                     const std::vector<std::string>& entries);

}  // namespace eligo
