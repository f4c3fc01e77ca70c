// The id is the first line. In the first version of the format, it is all, and has no line end.
#include "cli/sweep/sweep_file.h"

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"

namespace eligo::cli {

absl::StatusOr<SweepFile> SweepFile::Read(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / run_files::kSweep;
  ELIGO_ASSIGN_OR_RETURN(const std::string text, ReadFile(path));
  const size_t end = text.find('\n');
  if (end == std::string::npos) return SweepFile{text, std::nullopt};
  absl::StatusOr<DefaultsRecord> defaults = DefaultsRecord::Parse(text.substr(end));
  if (defaults.ok()) return SweepFile{text.substr(0, end), *std::move(defaults)};
  return absl::DataLossError(absl::StrCat(
      path.string(), " is damaged, or of a later release: ", defaults.status().message()));
}

std::string SweepFile::Text() const { return defaults ? id + "\n" + defaults->Text() : id; }

}  // namespace eligo::cli
