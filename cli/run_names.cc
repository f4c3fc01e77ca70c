#include "cli/run_names.h"

#include <algorithm>
#include <map>
#include <ranges>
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

std::map<int64_t, fs::path> NumberedRuns(const std::string& stem) {
  std::map<int64_t, fs::path> runs;
  std::error_code missing;
  for (const fs::path& entry : fs::directory_iterator(kRuns, missing)) {
    const std::string name = entry.filename();
    std::string_view rest = name;
    if (uint32_t number = 0; absl::ConsumePrefix(&rest, stem) && absl::SimpleAtoi(rest, &number)) {
      runs[number] = entry;
    }
  }
  return runs;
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
  const std::map<int64_t, fs::path> runs = NumberedRuns(stem);
  for (int64_t number = runs.empty() ? 1 : runs.rbegin()->first + 1;; ++number) {
    fs::path path = fs::path(kRuns) / absl::StrCat(stem, number);
    std::error_code error;
    if (fs::create_directory(path, error)) return path;
    if (error) return FileError(error.value(), "make the folder", path);
  }
}

std::vector<std::string> RunFolders(std::string_view job_name) {
  const std::map<int64_t, fs::path> runs = NumberedRuns(Stem(job_name));
  std::vector<std::string> folders;
  for (const auto& [number, path] : runs | std::views::reverse) folders.push_back(path);
  return folders;
}

}  // namespace eligo::cli
