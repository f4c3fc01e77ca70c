#include "core/base/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"

namespace eligo {
namespace {

// 0, or errno's value.
int Lock(int descriptor) { return flock(descriptor, LOCK_EX | LOCK_NB) == 0 ? 0 : errno; }

// False if the file's last holder has removed it since it was opened.
bool IsInFolder(int file, int folder) {
  struct stat opened{};
  struct stat named{};
  return fstat(file, &opened) == 0 && fstatat(folder, FolderLock::kFile, &named, 0) == 0 &&
         opened.st_ino == named.st_ino;
}

}  // namespace

absl::StatusOr<FolderLock> FolderLock::Take(const std::filesystem::path& folder,
                                            std::string_view busy) {
  FolderLock lock;
  lock.path_ = folder;
  lock.folder_ = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (lock.folder_ < 0) return FileError(errno, "open", folder);
  // Where a directory cannot be locked at all, the file decides.
  if (Lock(lock.folder_) == EWOULDBLOCK) return absl::FailedPreconditionError(busy);

  // NFS locks only a file that is open for writing.
  lock.file_ = openat(lock.folder_, kFile, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock.file_ < 0) return FileError(errno, "write to", folder);
  const int error = Lock(lock.file_);
  if (error == EWOULDBLOCK || (error == 0 && !IsInFolder(lock.file_, lock.folder_))) {
    return absl::FailedPreconditionError(busy);
  }
  if (error != 0) {
    return absl::FailedPreconditionError(
        absl::StrCat(FileError(error, "lock", folder / kFile).message(),
                     "; name a folder on storage that has file locks, such as a local disk"));
  }
  lock.held_ = true;
  return lock;
}

FolderLock::FolderLock(FolderLock&& other) noexcept
    : path_(std::move(other.path_)),
      folder_(std::exchange(other.folder_, -1)),
      file_(std::exchange(other.file_, -1)),
      held_(std::exchange(other.held_, false)) {}

absl::Status FolderLock::CheckInPlace() const {
  struct stat locked{};
  struct stat named{};
  // Other faults, such as a network's, may pass.
  const bool gone = stat(path_.c_str(), &named) != 0
                        ? errno == ENOENT || errno == ENOTDIR
                        : fstat(folder_, &locked) != 0 || locked.st_ino != named.st_ino ||
                              locked.st_dev != named.st_dev;
  if (!gone) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the folder ", path_.string(), " was removed or moved while it was in use"));
}

std::filesystem::path FolderLock::PinnedPath() const {
  return absl::StrCat("/proc/self/fd/", folder_);
}

absl::Status FolderLock::Explain(const absl::Status& status) const {
  if (status.ok()) return status;
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  return {status.code(),
          absl::StrReplaceAll(status.message(), {{PinnedPath().native(), path_.native()}})};
}

FolderLock::~FolderLock() {
  if (held_) unlinkat(folder_, kFile, 0);
  if (file_ >= 0) close(file_);
  if (folder_ >= 0) close(folder_);
}

}  // namespace eligo
