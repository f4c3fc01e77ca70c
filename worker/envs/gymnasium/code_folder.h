#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/base/folder_lock.h"
#include "core/formats/run_files.h"

namespace eligo {

// A temporary folder with a job's archive, in which Python unpacks it. It is removed with this
// object or, after a crash, when the next one is made.
class CodeFolder {
 public:
  // Fails with FailedPrecondition if the folder cannot be written.
  static absl::StatusOr<std::unique_ptr<CodeFolder>> Create(std::string_view archive,
                                                            std::string_view sha256);
  ~CodeFolder();

  std::filesystem::path archive() const { return path_ / run_files::kCode; }

 private:
  CodeFolder(std::filesystem::path path, FolderLock lock)
      : path_(std::move(path)), lock_(std::move(lock)) {}

  const std::filesystem::path path_;
  const FolderLock lock_;
};

}  // namespace eligo
