#include "cli/result_file.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"

namespace eligo::cli {

namespace fs = std::filesystem;

absl::Status CheckResultPath(const fs::path& path, std::string_view extension) {
  std::error_code error;
  if (fs::is_directory(path, error) || !path.has_filename()) {
    return absl::InvalidArgumentError(
        absl::StrCat(path.string(), " is a folder; name a file that ends in ", extension));
  }
  if (fs::exists(path, error) && !absl::EndsWithIgnoreCase(path.string(), extension)) {
    return absl::AlreadyExistsError(absl::StrCat(
        path.string(), " exists, and only a file that ends in ", extension, " is replaced"));
  }
  return absl::OkStatus();
}

absl::Status SaveResult(const fs::path& path, std::string_view extension,
                        std::string_view contents) {
  ELIGO_RETURN_IF_ERROR(CheckResultPath(path, extension));
  std::error_code error;
  ELIGO_RETURN_IF_ERROR(MakeFolder(fs::absolute(path, error).parent_path()));
  return WriteFileAtomically(path, contents);
}

}  // namespace eligo::cli
