#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "absl/status/status.h"
#include "core/base/files.h"
#include "eligo/v1/job_service.pb.h"

namespace eligo {

// Makes a run folder of a download's pieces. It leaves nothing behind unless Commit succeeds, and
// no path comes from the server.
class RunWriter {
 public:
  explicit RunWriter(std::filesystem::path folder) : folder_(std::move(folder)) {}
  RunWriter(const RunWriter&) = delete;
  ~RunWriter();

  // Fails unless the folder is new or empty.
  absl::Status Begin();
  absl::Status Add(const v1::DownloadRunResponse& piece);
  absl::Status Commit();

 private:
  // A replay has more pieces than a process may have open, so each gets its name once it is whole.
  absl::Status CommitReplay();

  std::filesystem::path folder_;
  std::vector<std::filesystem::path> replay_;  // Those pieces, until Commit.
  std::map<std::filesystem::path, AtomicFile> files_;
};

}  // namespace eligo
