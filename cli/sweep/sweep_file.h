// The file that makes a folder a sweep's.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/job/earlier_defaults.h"

namespace eligo::cli {

struct SweepFile {
  // Fails with NotFound if the folder has none.
  static absl::StatusOr<SweepFile> Read(const std::filesystem::path& folder);
  std::string Text() const;

  // Whether the sweep began with other defaults than today's.
  bool outdated() const { return !defaults || defaults->outdated(); }

  std::string id;
  // Nothing for a sweep that has the defaults of FillUnrecordedDefaults.
  std::optional<DefaultsRecord> defaults = DefaultsRecord();
};

}  // namespace eligo::cli
