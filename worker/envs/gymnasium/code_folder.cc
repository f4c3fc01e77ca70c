#include "worker/envs/gymnasium/code_folder.h"

#include <fcntl.h>

#include <cerrno>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/sha256.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

constexpr char kFolderPrefix[] = "eligo-code-";

// A folder gets its archive only once it is locked.
void RemoveAbandoned(const fs::path& temporary) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(temporary, ignored)) {
    if (entry.path().filename().string().starts_with(kFolderPrefix) && !entry.is_symlink(ignored) &&
        fs::exists(entry.path() / run_files::kCode, ignored) && FolderLock::Take(entry, "").ok()) {
      fs::remove_all(entry, ignored);
    }
  }
}

absl::Status NoPlaceForCode(const absl::Status& why) {
  return absl::FailedPreconditionError(
      absl::StrCat("env.code: ", why.message(), "; name another folder for it in TMPDIR"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<CodeFolder>> CodeFolder::Create(std::string_view archive,
                                                               std::string_view sha256) {
  if (Sha256().Add(archive).Finish() != sha256) {
    return absl::DataLossError("env.code: the archive is not the one that the job names");
  }
  std::error_code error;
  const fs::path temporary = fs::absolute(fs::temp_directory_path(error), error);
  if (error) return NoPlaceForCode(absl::NotFoundError("there is no temporary folder"));
  RemoveAbandoned(temporary);
  std::string path = temporary / absl::StrCat(kFolderPrefix, "XXXXXX");
  if (mkdtemp(path.data()) == nullptr) {
    return NoPlaceForCode(FileError(errno, "write to", temporary));
  }
  absl::StatusOr<FolderLock> lock = FolderLock::Take(path, "its folder is in use");
  if (!lock.ok()) return NoPlaceForCode(lock.status());
  std::unique_ptr<CodeFolder> folder(new CodeFolder(path, *std::move(lock)));
  absl::StatusOr<File> file = File::Open(folder->archive(), O_WRONLY | O_CREAT);
  const absl::Status written = file.ok() ? file->Write(archive) : file.status();
  if (!written.ok()) return NoPlaceForCode(written);
  return folder;
}

CodeFolder::~CodeFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace eligo
