#include "server/store/local_run.h"

#include <fcntl.h>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/run_files.h"
#include "core/job/resume.h"
#include "server/events/new_job.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<FolderLock> Lock(const fs::path& path) {
  return FolderLock::Take(path, absl::StrCat("another eligo is training in ", path.string()));
}

bool HoldsOnlyItsLock(const fs::path& path) {
  std::error_code error;
  for (const fs::path& entry : fs::directory_iterator(path, error)) {
    if (entry.filename() != FolderLock::kFile) return false;
  }
  return !error;
}

absl::Status Append(const fs::path& path, std::string_view text) {
  if (text.empty()) return absl::OkStatus();
  ELIGO_ASSIGN_OR_RETURN(File file, File::Open(path, O_WRONLY | O_APPEND));
  return file.Write(text);
}

}  // namespace

LocalRun::LocalRun(const fs::path& path, FolderLock lock, const v1::JobSpec& spec)
    : folder_(path), lock_(std::move(lock)), spec_(spec), job_(NewJob(spec)), status_(job_.job) {}

absl::StatusOr<std::unique_ptr<LocalRun>> LocalRun::Create(const fs::path& path,
                                                           const v1::JobSpec& spec,
                                                           std::string_view init_file) {
  ELIGO_RETURN_IF_ERROR(MakeFolder(path));
  ELIGO_ASSIGN_OR_RETURN(FolderLock lock, Lock(path));
  if (!HoldsOnlyItsLock(path)) {
    return absl::AlreadyExistsError(absl::StrCat(
        path.string(), " is not empty; go on with it by --resume, or name another folder"));
  }
  std::unique_ptr<LocalRun> run(new LocalRun(path, std::move(lock), spec));
  if (spec.model().has_init_from()) {
    ELIGO_RETURN_IF_ERROR(WriteFileAtomically(path / run_files::kInit, init_file));
  }
  ELIGO_RETURN_IF_ERROR(WriteFileAtomically(path / run_files::kJob, FormatRunJob(spec)));
  ELIGO_RETURN_IF_ERROR(run->CutProgress(0));
  return run;
}

absl::StatusOr<std::unique_ptr<LocalRun>> LocalRun::Resume(const fs::path& path,
                                                           const v1::JobSpec& spec) {
  if (std::error_code error; !fs::exists(path / run_files::kJob, error)) {
    return absl::NotFoundError(absl::StrCat(path.string(), " holds no run to resume"));
  }
  ELIGO_ASSIGN_OR_RETURN(FolderLock lock, Lock(path));
  std::unique_ptr<LocalRun> run(new LocalRun(path, std::move(lock), spec));
  ELIGO_ASSIGN_OR_RETURN(StoredJob stored, run->Load(""));
  int64_t updates = 0;
  if (stored.checkpoint) {
    const v1::CheckpointHeader& header = stored.checkpoint->header;
    ELIGO_RETURN_IF_ERROR(CheckResumable(header.spec(), spec));
    updates = header.tally().updates();
    run->job_.job.set_updates(updates);
    run->job_.job.set_steps(header.tally().steps());
    run->job_.job.set_recoveries(header.recoveries());
    if (!header.closing()) run->job_.job.set_state(v1::JOB_STATE_RUNNING);
  }
  run->loaded_ = std::move(stored);
  ELIGO_RETURN_IF_ERROR(WriteFileAtomically(path / run_files::kJob, FormatRunJob(spec)));
  run->columns_ = ProgressColumns(ReadFile(path / run_files::kProgress).value_or(""));
  ELIGO_RETURN_IF_ERROR(run->CutProgress(updates));
  return run;
}

absl::Status LocalRun::CutProgress(int64_t updates) const {
  const fs::path path = folder_.path() / run_files::kProgress;
  return WriteFileAtomically(path, columns_.Refit(ReadFile(path).value_or(""), updates));
}

absl::StatusOr<StoredJob> LocalRun::Load(const std::string& /*job_id*/) {
  if (loaded_) return *std::exchange(loaded_, std::nullopt);
  return folder_.Load(spec_, folder_.path() / run_files::kInit);
}

absl::StatusOr<std::string> LocalRun::WriteCheckpoint(const std::string& /*job_id*/,
                                                      const Checkpoint& checkpoint) {
  return folder_.Write(checkpoint);
}

absl::Status LocalRun::Record(const v1::Job& job, std::span<const v1::JobEvent> events) {
  std::string rows;
  std::vector<v1::JobEvent> news;
  absl::Status written;
  const auto cut = [&](int64_t updates) {
    written.Update(Append(folder_.path() / run_files::kProgress, std::exchange(rows, {})));
    written.Update(CutProgress(updates));
  };
  for (const v1::JobEvent& event : events) {
    if (columns_.Cover(event.progress())) cut(event.progress().updates());
    if (event.has_progress()) rows += columns_.Row(event.progress());
    if (event.has_recovery()) cut(event.recovery().updates());
    if (event.has_recovery() || event.has_notice()) news.push_back(event);
  }
  // After a failed write the file may end in half a row, so nothing more is added.
  if (!progress_failed_) written.Update(Append(folder_.path() / run_files::kProgress, rows));
  if (!written.ok() && !std::exchange(progress_failed_, true)) {
    news.emplace_back().set_notice(
        Printable(absl::StrCat("progress.csv ends here: ", written.message())));
  }
  const std::scoped_lock lock(mutex_);
  status_ = job;
  news_.insert(news_.end(), news.begin(), news.end());
  return absl::OkStatus();
}

v1::Job LocalRun::Status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

std::vector<v1::JobEvent> LocalRun::TakeNews() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(news_, {});
}

}  // namespace eligo
