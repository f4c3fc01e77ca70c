#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace eligo {

// What one job's environments have printed, as text. It is in files that are named by the offset at
// which they begin, and only the last two are kept. Nothing is synced. Not thread-safe.
class JobLog {
 public:
  struct Piece {
    std::string text;
    int64_t end = 0;  // Its offset.
  };

  explicit JobLog(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Takes any bytes, and leaves out a terminal's colours and other commands.
  absl::Status Append(std::string_view printed) const;
  // What has come since that offset, or the last kKeptLogBytes of that.
  absl::StatusOr<Piece> Read(int64_t offset) const;

 private:
  std::map<int64_t, std::filesystem::path> Segments() const;

  std::filesystem::path folder_;
};

}  // namespace eligo
