#include "core/base/files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kTemporary = ".part";
constexpr std::string_view kFileErrorMark = "eligo/file";

absl::Status Errno(std::string_view verb, const fs::path& path) {
  return FileError(errno, verb, path);
}

fs::path FolderOf(const fs::path& path) {
  return path.has_parent_path() ? path.parent_path() : ".";
}

absl::Status SyncFolderOf(const fs::path& path) {
  ELIGO_ASSIGN_OR_RETURN(File folder, File::Open(FolderOf(path), O_RDONLY | O_DIRECTORY));
  return folder.Sync();
}

}  // namespace

absl::Status FileError(int number, std::string_view verb, const fs::path& path) {
  absl::Status status =
      absl::ErrnoToStatus(number, absl::StrCat("cannot ", verb, " ", path.string()));
  status.SetPayload(kFileErrorMark, {});
  return status;
}

bool IsFileError(const absl::Status& status) {
  return status.GetPayload(kFileErrorMark).has_value();
}

absl::StatusOr<File> File::Open(const fs::path& path, int flags, Readers readers) {
  const int descriptor = open(path.c_str(), flags | O_CLOEXEC, static_cast<mode_t>(readers));
  if (descriptor < 0) return Errno("open", path);
  return File(descriptor, path);
}

absl::StatusOr<File> File::StandardInput() {
  const int descriptor = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
  if (descriptor < 0) return Errno("read", "standard input");
  return File(descriptor, "standard input");
}

File::File(File&& other) noexcept
    : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}

File& File::operator=(File&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

absl::StatusOr<size_t> File::Read(std::span<char> bytes) {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = TEMP_FAILURE_RETRY(read(descriptor_, &bytes[done], bytes.size() - done));
    if (count < 0) return Errno("read", path_);
    if (count == 0) break;
    done += count;
  }
  return done;
}

absl::StatusOr<std::string> File::ReadToEnd(size_t limit) {
  ELIGO_ASSIGN_OR_RETURN(const uint64_t size, Size());
  std::string bytes;
  // A pipe has no size, so the reading goes on until it falls short.
  for (size_t wanted = size + 1; size <= limit && bytes.size() <= limit; wanted = 1 << 16) {
    const size_t done = bytes.size();
    bytes.resize(done + wanted);
    ELIGO_ASSIGN_OR_RETURN(const size_t count, Read(std::span(bytes).subspan(done)));
    bytes.resize(done + count);
    if (count < wanted && bytes.size() <= limit) return bytes;
  }
  return absl::InvalidArgumentError(
      absl::StrCat(path_.string(), " is larger than the limit of ", FormatBytes(limit)));
}

absl::Status File::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (count < 0) return Errno("write", path_);
    bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

absl::Status File::Sync() {
  return fsync(descriptor_) == 0 ? absl::OkStatus() : Errno("sync", path_);
}

absl::StatusOr<uint64_t> File::Size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) return Errno("measure", path_);
  return status.st_size;
}

absl::StatusOr<AtomicFile> AtomicFile::Create(const fs::path& folder, Readers readers) {
  static std::atomic<uint64_t> count = 0;
  fs::path temporary = folder / absl::StrCat(".", getpid(), "-", count++, kTemporary);
  unlink(temporary.c_str());  // One that a crash left would keep its mode.
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(temporary, O_WRONLY | O_CREAT | O_TRUNC, readers));
  return AtomicFile(std::move(file), std::move(temporary));
}

AtomicFile::AtomicFile(AtomicFile&& other) noexcept
    : file_(std::move(other.file_)), temporary_(std::exchange(other.temporary_, {})) {}

AtomicFile::~AtomicFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

absl::Status AtomicFile::Commit(const fs::path& path) {
  ELIGO_RETURN_IF_ERROR(file_.Sync());
  if (rename(temporary_.c_str(), path.c_str()) != 0) return Errno("write", path);
  temporary_.clear();
  return SyncFolderOf(path);
}

void AtomicFile::RemoveLeftovers(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& entry : fs::directory_iterator(folder, ignored)) {
    if (entry.extension() == kTemporary && entry.filename().string().starts_with('.')) {
      fs::remove(entry, ignored);
    }
  }
}

absl::StatusOr<std::string> ReadFile(const fs::path& path, size_t limit) {
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(path, O_RDONLY));
  return file.ReadToEnd(limit);
}

absl::Status WriteFileAtomically(const fs::path& path, std::string_view bytes, Readers readers) {
  ELIGO_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(FolderOf(path), readers));
  ELIGO_RETURN_IF_ERROR(file.Write(bytes));
  return file.Commit(path);
}

absl::Status LinkFile(const fs::path& path, const fs::path& name) {
  std::error_code error;
  fs::create_hard_link(path, name, error);
  return error ? FileError(error.value(), "make the hard link", name) : SyncFolderOf(name);
}

absl::Status MakeFolder(const fs::path& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) return absl::OkStatus();
  if (path.has_parent_path()) ELIGO_RETURN_IF_ERROR(MakeFolder(path.parent_path()));
  fs::create_directory(path, error);
  if (error) return FileError(error.value(), "make the folder", path);
  return SyncFolderOf(path);
}

}  // namespace eligo
