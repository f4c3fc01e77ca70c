#include "server/store/local_run.h"

#include <format>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/run_files.h"
#include "core/job/resume.h"
#include "core/job/schedule.h"
#include "core/job/secrets.h"
#include "core/learning/tally.h"
#include "core/protocol/trials.h"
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

// A schedule without steps of its own stretches with `stop.steps`.
void NoteNewRate(const v1::CheckpointHeader& header, const v1::JobSpec& spec,
                 std::vector<std::string>& notices) {
  const auto rate = [&](const v1::JobSpec& job) {
    return ScheduleValue(job.optimizer().learning_rate(), header.tally().steps(),
                         job.stop().steps());
  };
  if (rate(spec) == rate(header.spec())) return;
  notices.push_back(std::format("the learning rate was {:.3g}, and goes on from {:.3g}",
                                rate(header.spec()), rate(spec)));
}

// To resume is to ask for the environment as it is now.
void AcceptEnvironment(const v1::Trial& trial, v1::CheckpointHeader& header,
                       std::vector<std::string>& notices) {
  const v1::Trial& stored = header.blueprint().trial();
  if (!stored.code_sha256().empty() && stored.code_sha256() != trial.code_sha256()) {
    notices.emplace_back("the environment's code changed during the run");
  } else if (ShowOtherEpisodes(trial, stored) && !header.spec().execution().reproducible()) {
    notices.emplace_back(kOtherEpisodes);
  } else {
    return;
  }
  *header.mutable_blueprint()->mutable_trial() = trial;
  MarkInexact(notices.back(), *header.mutable_tally());
}

// An archive that it replaces stays, under its hash. A pickle in it may hold any of a script's
// secrets.
absl::Status KeepCode(const fs::path& folder, std::string_view code) {
  const std::string before = ReadFile(folder / run_files::kCode).value_or("");
  if (code.empty() || code == before) return absl::OkStatus();
  if (!before.empty()) {
    const std::string name = absl::StrCat("code-", Sha256().Add(before).Finish(), ".zip");
    ELIGO_RETURN_IF_ERROR(WriteFileAtomically(folder / name, before, Readers::kOwner));
  }
  return WriteFileAtomically(folder / run_files::kCode, code, Readers::kOwner);
}

}  // namespace

LocalRun::LocalRun(FolderLock lock, const v1::JobSpec& spec)
    : lock_(std::move(lock)),
      spec_(spec),
      job_(NewJob(spec)),
      curves_(lock_.PinnedPath(), spec.has_evaluation()),
      status_(job_.job) {}

absl::StatusOr<std::unique_ptr<LocalRun>> LocalRun::Create(const fs::path& path,
                                                           const v1::JobSpec& spec,
                                                           const JobFiles& files) {
  ELIGO_RETURN_IF_ERROR(MakeFolder(path));
  ELIGO_ASSIGN_OR_RETURN(FolderLock lock, Lock(path));
  if (!HoldsOnlyItsLock(lock.PinnedPath())) {
    return absl::AlreadyExistsError(absl::StrCat(
        path.string(), " is not empty; go on with it by --resume, or name another folder"));
  }
  std::unique_ptr<LocalRun> run(new LocalRun(std::move(lock), spec));
  for (const JobFileKind& kind : FilesOf(spec)) {
    ELIGO_RETURN_IF_ERROR(run->lock_.Explain(
        WriteFileAtomically(run->lock_.PinnedPath() / kind.run_name, files[kind.file].bytes(),
                            kind.is_archive ? Readers::kOwner : Readers::kAnyone)));
  }
  ELIGO_RETURN_IF_ERROR(run->lock_.Explain(run->Begin({}, 0, 0)));
  return run;
}

absl::StatusOr<std::unique_ptr<LocalRun>> LocalRun::Resume(const fs::path& path,
                                                           const v1::JobSpec& spec,
                                                           const v1::Trial* trial,
                                                           std::string_view code) {
  if (std::error_code error; !fs::exists(path / run_files::kJob, error)) {
    return absl::NotFoundError(absl::StrCat(path.string(), " holds no run to resume"));
  }
  ELIGO_ASSIGN_OR_RETURN(FolderLock lock, Lock(path));
  std::unique_ptr<LocalRun> run(new LocalRun(std::move(lock), spec));
  v1::JobSpec without_code = spec;
  without_code.mutable_env()->clear_code();
  ELIGO_ASSIGN_OR_RETURN(StoredJob stored, run->LoadAs(without_code));
  stored.spec = spec;
  stored.files[kCodeFile] = Buffer::CopyOf(code);
  int64_t updates = 0;
  double seconds = 0;
  if (stored.checkpoint) {
    v1::CheckpointHeader& header = stored.checkpoint->header;
    ELIGO_RETURN_IF_ERROR(CheckResumable(header.spec(), spec));
    NoteNewRate(header, spec, stored.notices);
    if (trial != nullptr) AcceptEnvironment(*trial, header, stored.notices);
    updates = header.tally().updates();
    seconds = header.tally().train_seconds();
    run->job_.job.set_updates(updates);
    run->job_.job.set_steps(header.tally().steps());
    run->job_.job.set_recoveries(header.recoveries());
    if (!header.closing()) run->job_.job.set_state(v1::JOB_STATE_RUNNING);
  }
  run->loaded_ = std::move(stored);
  ELIGO_RETURN_IF_ERROR(run->lock_.Explain(run->Begin(code, updates, seconds)));
  return run;
}

absl::Status LocalRun::Begin(std::string_view code, int64_t updates, double seconds) {
  const fs::path folder = lock_.PinnedPath();
  ELIGO_RETURN_IF_ERROR(KeepCode(folder, code));
  ELIGO_RETURN_IF_ERROR(
      WriteFileAtomically(folder / run_files::kJob, FormatRunJob(spec_), ReadersOf(spec_)));
  return curves_.Open(updates, seconds);
}

absl::StatusOr<StoredJob> LocalRun::LoadAs(const v1::JobSpec& spec) const {
  const fs::path folder = lock_.PinnedPath();
  absl::StatusOr<StoredJob> stored = RunFolder(folder).Load(spec, folder / run_files::kInit);
  ELIGO_RETURN_IF_ERROR(lock_.Explain(stored.status()));
  return stored;
}

absl::StatusOr<StoredJob> LocalRun::Load(const std::string& /*job_id*/) {
  if (loaded_) return *std::exchange(loaded_, std::nullopt);
  ELIGO_RETURN_IF_ERROR(lock_.CheckInPlace());
  return LoadAs(spec_);
}

absl::StatusOr<std::string> LocalRun::WriteCheckpoint(const std::string& /*job_id*/,
                                                      const Checkpoint& checkpoint) {
  ELIGO_RETURN_IF_ERROR(lock_.CheckInPlace());
  absl::StatusOr<std::string> hash = RunFolder(lock_.PinnedPath()).Write(checkpoint);
  ELIGO_RETURN_IF_ERROR(lock_.Explain(hash.status()));
  return hash;
}

absl::Status LocalRun::Record(const v1::Job& job, std::span<const v1::JobEvent> events) {
  std::vector<v1::JobEvent> news;
  for (const v1::JobEvent& event : events) {
    if (!event.has_status()) news.push_back(event);
  }
  curves_failed_ |= !lock_.CheckInPlace().ok();
  if (const absl::Status written = curves_failed_ ? absl::OkStatus() : curves_.Record(events);
      !written.ok()) {
    curves_failed_ = true;
    news.emplace_back().set_notice(
        Printable(absl::StrCat("progress.csv ends here: ", lock_.Explain(written).message())));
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
