// Reading and writing files, with errors that name the path.
#pragma once

#include <cstdint>
#include <filesystem>
#include <limits>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace eligo {

// An errno value as "cannot VERB PATH: why", marked so that it is not taken for a fault of the
// network or of a request with the same code.
absl::Status FileError(int number, std::string_view verb, const std::filesystem::path& path);
bool IsFileError(const absl::Status& status);

// Who may read a new file, as far as the umask allows. The values are modes.
enum class Readers { kAnyone = 0666, kOwner = 0600 };

// An open file. What was opened stays readable after it is replaced or removed.
class File {
 public:
  // `flags` are open(2)'s.
  static absl::StatusOr<File> Open(const std::filesystem::path& path, int flags,
                                   Readers readers = Readers::kAnyone);

  // The one that the process was given, which it may have no right to open again.
  static absl::StatusOr<File> StandardInput();

  File(File&& other) noexcept;
  File& operator=(File&& other) noexcept;
  ~File();

  // Fills `bytes` unless the file ends first, and returns how many it read.
  absl::StatusOr<size_t> Read(std::span<char> bytes);
  // Reads no more than the limit, and fails with InvalidArgument if there is more.
  absl::StatusOr<std::string> ReadToEnd(size_t limit);
  absl::Status Write(std::string_view bytes);
  absl::Status Sync();
  absl::StatusOr<uint64_t> Size() const;

 private:
  File(int descriptor, std::filesystem::path path)
      : descriptor_(descriptor), path_(std::move(path)) {}

  int descriptor_;
  std::filesystem::path path_;
};

// A file that appears under its name whole and synced, or not at all. Until Commit it has a
// temporary name that ends in ".part", and the destructor removes it.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::filesystem::path& folder,
                                           Readers readers = Readers::kAnyone);

  AtomicFile(AtomicFile&& other) noexcept;
  ~AtomicFile();

  absl::Status Write(std::string_view bytes) { return file_.Write(bytes); }
  // Replaces `path`, which must be on the folder's file system.
  absl::Status Commit(const std::filesystem::path& path);

  // Removes the temporary files that a crash left in the folder. Nothing may be writing there.
  static void RemoveLeftovers(const std::filesystem::path& folder);

 private:
  AtomicFile(File file, std::filesystem::path temporary)
      : file_(std::move(file)), temporary_(std::move(temporary)) {}

  File file_;
  std::filesystem::path temporary_;
};

// As File::ReadToEnd.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     size_t limit = std::numeric_limits<size_t>::max());

absl::Status WriteFileAtomically(const std::filesystem::path& path, std::string_view bytes,
                                 Readers readers = Readers::kAnyone);

// Gives a file a further name, on the same file system, which outlasts a power cut.
absl::Status LinkFile(const std::filesystem::path& path, const std::filesystem::path& name);

// Makes the folder and its parents, so that they outlast a power cut.
absl::Status MakeFolder(const std::filesystem::path& path);

}  // namespace eligo
