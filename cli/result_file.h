// Files that a command writes where the user says.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace eligo::cli {

// A slip of the hand must not cost a policy or a job file, so it fails if the path is a folder, or
// a file that does not end in the extension.
absl::Status CheckResultPath(const std::filesystem::path& path, std::string_view extension);

// Checks the path, and makes its folder.
absl::Status SaveResult(const std::filesystem::path& path, std::string_view extension,
                        std::string_view contents);

}  // namespace eligo::cli
