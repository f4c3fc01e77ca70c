// The default folders of runs: runs/NAME-1, runs/NAME-2 and so on.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo::cli {

// Up to 100 bytes of the text, with nothing in it that a path or a shell would act on.
std::string FolderName(std::string_view text);

// Makes the next one. Two processes never get the same.
absl::StatusOr<std::filesystem::path> MakeRunFolder(std::string_view job_name);

// Those that there are, newest first.
std::vector<std::string> RunFolders(std::string_view job_name);

}  // namespace eligo::cli
