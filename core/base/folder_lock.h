#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"

namespace eligo {

// Keeps other processes out of a folder until it is destroyed, or its process dies.
//
// The lock is on a file in the folder, since NFS shows other hosts no lock on a directory. The file
// is removed with the lock; one that a crash left behind means nothing. The directory is locked as
// well, so that on this host, removing the file does not let another in.
class FolderLock {
 public:
  static constexpr char kFile[] = ".eligo.lock";

  // Fails with the message `busy` if another has the folder, and otherwise with the system's cause.
  static absl::StatusOr<FolderLock> Take(const std::filesystem::path& folder,
                                         std::string_view busy);

  FolderLock(FolderLock&& other) noexcept;
  ~FolderLock();

  // Fails with FailedPrecondition once the path no longer leads to the folder that was locked.
  absl::Status CheckInPlace() const;

  const std::filesystem::path& path() const { return path_; }
  // A path that leads to this folder and never to a successor, however long the process is stopped.
  std::filesystem::path PinnedPath() const;
  // The outcome of using that path, in terms of the user's.
  absl::Status Explain(const absl::Status& status) const;

 private:
  FolderLock() = default;

  std::filesystem::path path_;
  int folder_ = -1;
  int file_ = -1;
  bool held_ = false;
};

}  // namespace eligo
