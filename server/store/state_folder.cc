#include "server/store/state_folder.h"

#include <sys/vfs.h>

#include <future>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/lack_of_memory.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/code_archive.h"
#include "core/formats/run_files.h"
#include "core/job/wording.h"
#include "core/protocol/job_status.h"
#include "server/store/file_system.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

constexpr char kDatabase[] = "eligo.db";
constexpr auto kUploadLifetime = std::chrono::hours(24);
constexpr uint64_t kMaxUnclaimedBytes = uint64_t{16} << 30;
constexpr int kMaxUnclaimedFiles = 10'000;
constexpr char kLogs[] = "logs";
constexpr size_t kMaxUnwrittenLogBytes = size_t{16} << 20;

std::string UploadName(const std::string& owner, const std::string& sha256) {
  return owner == kAdministrator ? sha256 : absl::StrCat(sha256, ".", owner);
}

absl::Status CheckLocal(const fs::path& path) {
  struct statfs mount{};
  if (statfs(path.c_str(), &mount) != 0) return FileError(errno, "examine", path);
  const std::string_view name = NetworkFileSystem(mount.f_type);
  if (name.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the state folder ", path.string(), " is on ", name,
                   ", where SQLite's write-ahead log is not safe; move it to a local disk or a "
                   "block volume"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<StateFolder>> StateFolder::Open(const fs::path& path) {
  ELIGO_RETURN_IF_ERROR(MakeFolder(path));
  ELIGO_RETURN_IF_ERROR(CheckLocal(path));
  // It will hold every user's options, code and logs. Once it is in use, its mode is the
  // operator's.
  if (std::error_code error; !fs::exists(path / kDatabase, error)) {
    fs::permissions(path, fs::perms::group_all | fs::perms::others_all, fs::perm_options::remove,
                    error);
  }
  const std::string busy =
      absl::StrCat("another eligo server is using the state folder ", path.string());
  ELIGO_ASSIGN_OR_RETURN(FolderLock lock, FolderLock::Take(path, busy));
  std::unique_ptr<StateFolder> folder(new StateFolder(path, std::move(lock)));
  std::error_code error;
  const bool used = !fs::is_empty(path / "jobs", error) && !error;
  const auto open = [&] {
    ELIGO_ASSIGN_OR_RETURN(folder->database_,
                           Database::Open(path / kDatabase, /*may_be_new=*/!used));
    return absl::OkStatus();
  };
  ELIGO_RETURN_IF_ERROR(Annotate(folder->reserve_.SpendOn(open), path.string()));
  folder->reserve_.Fill().IgnoreError();
  AtomicFile::RemoveLeftovers(folder->uploads());
  folder->SweepUploads().IgnoreError();
  return folder;
}

absl::Status StateFolder::CheckInPlace() const {
  ELIGO_RETURN_IF_ERROR(lock_.CheckInPlace());
  if (!database_->HasMoved()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat((path_ / kDatabase).string(), " was removed or moved while it was in use"));
}

absl::Status StateFolder::Insert(const v1::Job& job, const v1::JobSpec& spec,
                                 const std::string& request_id) {
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  if (const absl::Status filled = reserve_.Fill(); !filled.ok()) {
    return absl::UnavailableError(absl::StrCat(filled.message(), "; delete jobs to make room"));
  }
  const auto insert = [&] {
    for (const JobFileKind& kind : FilesOf(spec)) {
      ELIGO_ASSIGN_OR_RETURN(const fs::path upload,
                             FindUpload(job.owner(), kind.field, kind.NameIn(spec)));
      if (kind.file == kInitFile) continue;  // The database keeps that one among the uploads.
      if (std::error_code error;
          kind.is_archive && fs::file_size(upload, error) > kMaxArchiveBytes) {
        return absl::InvalidArgumentError(
            absl::StrCat(kind.field, ": the archive is over the limit of 256 MiB"));
      }
      ELIGO_RETURN_IF_ERROR(MakeFolder(Run(job).path()));
      ELIGO_RETURN_IF_ERROR(LinkFile(upload, Run(job).path() / kind.run_name));
    }
    return database_->Insert(job, spec, request_id);
  };
  absl::Status inserted = insert();
  if (std::error_code ignored; !inserted.ok() && !FilesOf(spec).empty()) {
    fs::remove_all(Run(job).path(), ignored);
  }
  return inserted;
}

absl::Status StateFolder::SetDesiredState(const std::string& job_id, DesiredState desired) {
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  return reserve_.SpendOn([&] { return database_->SetDesiredState(job_id, desired); });
}

absl::Status StateFolder::Delete(const std::string& job_id) {
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database_->Job(job_id));
  const auto remove_files = [&] {
    const std::scoped_lock lock(removing_);
    std::error_code ignored;
    fs::remove_all(Run(job).path(), ignored);
  };
  return reserve_.SpendOn([&] {
    absl::Status status = database_->Delete(job_id);
    // On a full disk, the files make room for the next try.
    if (status.ok() || (absl::IsUnavailable(status) && IsFinal(job.state()))) remove_files();
    return status;
  });
}

absl::StatusOr<std::string> StateFolder::Upload(
    const std::string& owner, const std::function<absl::StatusOr<std::string>()>& next) {
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  ELIGO_RETURN_IF_ERROR(MakeFolder(uploads()));
  ELIGO_ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(uploads()));
  Sha256 hash;
  for (size_t size = 0;;) {
    ELIGO_ASSIGN_OR_RETURN(const std::string piece, next());
    if (piece.empty()) break;
    size += piece.size();
    if (size > kMaxPolicyBytes) {
      return absl::InvalidArgumentError(
          absl::StrCat("the file is larger than the limit of ", FormatBytes(kMaxPolicyBytes)));
    }
    hash.Add(piece);
    ELIGO_RETURN_IF_ERROR(file.Write(piece));
  }
  std::string sha256 = hash.Finish();
  ELIGO_RETURN_IF_ERROR(file.Commit(uploads() / UploadName(owner, sha256)));
  return sha256;
}

absl::StatusOr<fs::path> StateFolder::FindUpload(const std::string& owner, std::string_view field,
                                                 const std::string& sha256) const {
  if (!IsSha256(sha256)) {
    return absl::InvalidArgumentError(absl::StrCat(
        field, " is ", Quoted(sha256), "; here it must be the SHA-256 that UploadFile returned"));
  }
  fs::path path = uploads() / UploadName(owner, sha256);
  if (std::error_code error; fs::exists(path, error)) return path;
  return absl::FailedPreconditionError(
      absl::StrCat(field, ": no file with the SHA-256 ", sha256, " has been uploaded"));
}

absl::Status StateFolder::SweepUploads() {
  uint64_t bytes = 0;
  int files = 0;
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(uploads(), ignored)) {
    std::string name = entry.path().filename();
    name = name.substr(0, name.find('.'));
    if (!IsSha256(name)) continue;
    ELIGO_ASSIGN_OR_RETURN(const bool claimed, database_->AnyJobStartsFrom(name));
    if (claimed || entry.hard_link_count(ignored) > 1) continue;
    if (entry.last_write_time(ignored) < fs::file_time_type::clock::now() - kUploadLifetime) {
      fs::remove(entry, ignored);
    } else {
      bytes += entry.file_size(ignored);
      ++files;
    }
  }
  if (bytes < kMaxUnclaimedBytes && files < kMaxUnclaimedFiles) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat(
      "uploads that no job uses have reached the limit of ", FormatBytes(kMaxUnclaimedBytes),
      " or ", Plural(kMaxUnclaimedFiles, "file"), "; each is removed after a day"));
}

void StateFolder::AppendLog(const std::string& job_id, std::string printed) {
  if (unwritten_log_bytes_ > kMaxUnwrittenLogBytes) return;
  const size_t bytes = sizeof(Lane::Task) + job_id.size() + printed.size();
  unwritten_log_bytes_ += bytes;
  logs_.Post([this, job_id, bytes, printed = std::move(printed)] {
    const auto append = [&] {
      const std::scoped_lock lock(removing_);
      ELIGO_RETURN_IF_ERROR(CheckInPlace());
      ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database_->Job(job_id));
      return JobLog(Run(job).path() / kLogs).Append(printed);
    };
    CatchingLackOfMemory("the coordinator", append).IgnoreError();
    unwritten_log_bytes_ -= bytes;
  });
}

absl::StatusOr<JobLog::Piece> StateFolder::ReadLog(const v1::Job& job, int64_t offset) {
  std::packaged_task<absl::StatusOr<JobLog::Piece>()> read(
      [log = JobLog(Run(job).path() / kLogs), offset] { return log.Read(offset); });
  auto piece = read.get_future();
  logs_.Post(std::move(read));
  return piece.get();
}

absl::StatusOr<StoredJob> StateFolder::Load(const std::string& job_id) {
  ELIGO_ASSIGN_OR_RETURN(v1::JobSpec spec, database_->Spec(job_id));
  ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database_->Job(job_id));
  const fs::path init = uploads() / UploadName(job.owner(), spec.model().init_from());
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  return Run(job_id).Load(std::move(spec), init);
}

absl::StatusOr<std::string> StateFolder::WriteCheckpoint(const std::string& job_id,
                                                         const Checkpoint& checkpoint) {
  ELIGO_RETURN_IF_ERROR(CheckInPlace());
  return Run(job_id).Write(checkpoint);
}

absl::Status StateFolder::Record(const v1::Job& job, std::span<const v1::JobEvent> events) {
  absl::Status status = database_->Record(job, events);
  if (status.ok() || (!IsFinal(job.state()) && job.state() != v1::JOB_STATE_PAUSED)) return status;
  // The curve of a job that is given up may be long, and is not worth the reserve.
  std::vector<v1::JobEvent> kept(events.begin(), events.end());
  if (job.state() == v1::JOB_STATE_CANCELLED)
    std::erase_if(kept, std::mem_fn(&v1::JobEvent::has_progress));
  return reserve_.SpendOn([&] { return database_->Record(job, kept); });
}

}  // namespace eligo
