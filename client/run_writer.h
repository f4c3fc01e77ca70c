#pragma once

#include <filesystem>
#include <map>

#include "absl/status/status.h"
#include "core/base/files.h"
#include "eligo/v1/job_service.pb.h"

namespace eligo {

// Makes a run folder of a download's pieces. No file has its name before Commit, and no path comes
// from the server.
class RunWriter {
 public:
  explicit RunWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // Fails unless the folder is new or empty.
  absl::Status Begin();
  absl::Status Add(const v1::DownloadRunResponse& piece);
  absl::Status Commit();

 private:
  std::filesystem::path folder_;
  std::map<std::filesystem::path, AtomicFile> files_;
};

}  // namespace eligo
