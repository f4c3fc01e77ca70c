#include "cli/run_names.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

constexpr char kRuns[] = "runs";

std::string Stem(std::string_view job_name) { return FolderName(job_name) + "-"; }

// 0 if there is no run.
int64_t HighestNumber(const std::string& stem) {
  int64_t highest = 0;
  std::error_code missing;
  for (const fs::path& entry : fs::directory_iterator(kRuns, missing)) {
    const std::string name = entry.filename();
    std::string_view rest = name;
    if (uint32_t number = 0; absl::ConsumePrefix(&rest, stem) && absl::SimpleAtoi(rest, &number)) {
      highest = std::max<int64_t>(highest, number);
    }
  }
  return highest;
}

}  // namespace

std::string FolderName(std::string_view text) {
  std::string name = Printable(text, 100);
  std::ranges::replace_if(
      name,
      [](char c) {
        return absl::ascii_isascii(c) && !absl::ascii_isalnum(c) && c != '-' && c != '.';
      },
      '_');
  if (name.starts_with('.') || name.starts_with('-')) name.front() = '_';
  return name;
}

absl::StatusOr<fs::path> MakeRunFolder(std::string_view job_name) {
  ELIGO_RETURN_IF_ERROR(MakeFolder(kRuns));
  const std::string stem = Stem(job_name);
  for (int64_t number = HighestNumber(stem) + 1;; ++number) {
    fs::path path = fs::path(kRuns) / absl::StrCat(stem, number);
    std::error_code error;
    if (fs::create_directory(path, error)) return path;
    if (error) return FileError(error.value(), "make the folder", path);
  }
}

absl::StatusOr<fs::path> NewestRunFolder(std::string_view job_name) {
  const std::string stem = Stem(job_name);
  const int64_t number = HighestNumber(stem);
  if (number == 0) {
    return absl::NotFoundError(absl::StrCat("there is no run ", kRuns, "/", stem,
                                            "N to resume; name the run's folder with --out"));
  }
  return fs::path(kRuns) / absl::StrCat(stem, number);
}

}  // namespace eligo::cli
