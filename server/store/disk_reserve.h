#pragma once

#include <filesystem>
#include <mutex>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace eligo {

// A file that only takes up room, so that a full disk still lets the server start, and jobs be
// stopped and deleted. Thread-safe.
class DiskReserve {
 public:
  explicit DiskReserve(std::filesystem::path path) : path_(std::move(path)) {}

  // Takes as much of its room as it can, and fails unless that is all.
  absl::Status Fill();

  // Gives up room, a little at a time, for as long as the write fails with Unavailable. Then it
  // takes back what is left, before running jobs do.
  absl::Status SpendOn(absl::FunctionRef<absl::Status()> write);

 private:
  const std::filesystem::path path_;
  std::recursive_mutex mutex_;
};

}  // namespace eligo
