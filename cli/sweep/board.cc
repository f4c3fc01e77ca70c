#include "cli/sweep/board.h"

#include <fcntl.h>

#include <format>
#include <nlohmann/json.hpp>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/interrupt.h"
#include "cli/output.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/protocol/job_status.h"
#include "core/report/reported_run.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMostFailuresSaid = 10;

// Makes up one for an empty folder.
absl::StatusOr<SweepFile> SweepFileOf(const FolderLock& folder) {
  if (auto file = SweepFile::Read(folder.path()); !absl::IsNotFound(file.status())) return file;
  std::error_code error;
  AtomicFile::RemoveLeftovers(folder.path());
  for (const fs::path& entry : fs::directory_iterator(folder.path(), error)) {
    if (entry.filename() == FolderLock::kFile) continue;
    return absl::AlreadyExistsError(absl::StrCat(
        folder.path().string(), " is not empty, and holds no sweep; name another folder"));
  }
  std::random_device random;
  return SweepFile{std::format("{:06x}{:06x}", random() >> 8, random() >> 8)};
}

// Makes the folder a sweep's, with the defaults of these jobs on record. Returns its id.
absl::StatusOr<std::string> RecordSweep(const Grid& grid, const FolderLock& folder) {
  ELIGO_ASSIGN_OR_RETURN(SweepFile file, SweepFileOf(folder));
  if (!file.defaults) return file.id;
  const std::string before = file.Text();
  for (const Grid::Cell& cell : grid.cells) file.defaults->Add(cell.given, cell.job.typed);
  if (const std::string text = file.Text(); text != before) {
    ELIGO_RETURN_IF_ERROR(WriteFileAtomically(folder.path() / run_files::kSweep, text));
  }
  return file.id;
}

// It is not synced. If it is lost, the run is resumed at its end.
absl::Status WriteStatus(const fs::path& run, const v1::Job& status) {
  ELIGO_ASSIGN_OR_RETURN(File file,
                         File::Open(run / run_files::kStatus, O_WRONLY | O_CREAT | O_TRUNC));
  return file.Write(ToJson(status).dump(1) + "\n");
}

v1::Job StatusAtStart(const fs::path& run) {
  v1::Job status = ReadStatus(run).value_or(v1::Job());
  if (status.state() != v1::JOB_STATE_SUCCEEDED) {
    status.Clear();
    status.set_state(v1::JOB_STATE_QUEUED);
  }
  return status;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Board>> Board::Open(const Grid& grid, fs::path path,
                                                   Narrator& narrator) {
  if (path.empty()) path = grid.DefaultFolder();
  ELIGO_RETURN_IF_ERROR(MakeFolder(path));
  ELIGO_ASSIGN_OR_RETURN(
      FolderLock lock,
      FolderLock::Take(path, absl::StrCat("another eligo is using ", path.string())));
  std::unique_ptr<Board> board(new Board(grid, std::move(lock), narrator));
  ELIGO_ASSIGN_OR_RETURN(board->id_, RecordSweep(grid, board->lock_));
  for (size_t run = 0; run < grid.runs(); ++run)
    board->statuses_[run] = StatusAtStart(board->PathOf(run));
  board->finished_ = board->finished_before_ = grid.runs() - board->RunsToDo().size();
  board->begun_ = absl::Now();
  return board;
}

std::vector<size_t> Board::RunsToDo() const {
  std::vector<size_t> runs;
  for (size_t run = 0; run < grid_.runs(); ++run) {
    if (StatusOf(run).state() != v1::JOB_STATE_SUCCEEDED) runs.push_back(run);
  }
  return runs;
}

v1::Job Board::StatusOf(size_t run) const {
  const std::scoped_lock lock(mutex_);
  return statuses_[run];
}

void Board::Update(size_t run, const v1::Job& status) {
  const std::scoped_lock lock(mutex_);
  statuses_[run] = status;
  if (status.steps() > 0)
    under_way_[run] = std::min(1.0, 1.0 * status.steps() / status.stop_steps());
}

void Board::Finish(size_t run, const v1::Job& status) {
  WriteStatus(PathOf(run), status).IgnoreError();
  const std::scoped_lock lock(mutex_);
  statuses_[run] = status;
  under_way_.erase(run);
  ++finished_;
  if (narrator_.events()) {
    PrintJson({{"event", "run"}, {"run_dir", PathOf(run).string()}, {"status", JobToJson(status)}});
  }
  if (status.state() == v1::JOB_STATE_SUCCEEDED || ++failed_ > kMostFailuresSaid) return;
  // The first fault is shown whole, with any traceback.
  const std::string& error = status.error();
  narrator_.Note(absl::StrCat(PathOf(run).string(), ": ", StateName(status.state()),
                              error.empty() ? "" : ": ",
                              failed_ == 1 ? error : error.substr(0, error.find('\n'))));
}

void Board::Fail(size_t run, const absl::Status& fault) {
  v1::Job status;
  status.set_state(v1::JOB_STATE_FAILED);
  status.set_error(Printable(fault.message()));
  Finish(run, status);
}

void Board::Note(std::string_view text) {
  const std::scoped_lock lock(mutex_);
  narrator_.Note(text);
}

bool Board::Show() {
  const std::scoped_lock lock(mutex_);
  double done = finished_;
  for (const auto& [run, share] : under_way_) done += share;
  std::string words = absl::StrCat(FormatCount(finished_), " of ", Plural(grid_.runs(), "run"));
  if (failed_ > 0) absl::StrAppend(&words, ", ", failed_, " failed");
  if (finished_ > finished_before_) {
    const absl::Duration left =
        (absl::Now() - begun_) * ((grid_.runs() - done) / (done - finished_before_));
    absl::StrAppend(&words, ", about ", absl::FormatDuration(absl::Ceil(left, absl::Seconds(1))),
                    " left");
  }
  narrator_.Show(done / grid_.runs(), finished_, grid_.runs(), words);
  return !interrupted && !narrator_.unheard();
}

}  // namespace eligo::cli
