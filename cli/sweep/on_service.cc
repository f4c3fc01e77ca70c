// Each run is a job, whose request id follows from the sweep's and the run's, so that none is
// submitted twice.
#include <algorithm>
#include <deque>
#include <map>
#include <set>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/submission.h"
#include "cli/sweep/runners.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/protocol/job_status.h"
#include "server/store/run_folder.h"
#include "worker/envs/environment.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kShortestPause = absl::Milliseconds(100);
constexpr size_t kMostReasonsSaid = 10;

class ServiceSweep {
 public:
  ServiceSweep(const Grid& grid, const Client& client, SubmitOptions options, Board& board)
      : grid_(grid), client_(client), options_(std::move(options)), board_(board) {
    options_.tags.push_back(SweepTag(board));
    std::ranges::copy(board.RunsToDo(), std::back_inserter(unsubmitted_));
  }

  absl::Status Run() {
    while (!unsubmitted_.empty() || !jobs_.empty()) {
      absl::Status status = Submit();
      if (status.ok()) status = Collect();
      if (!status.ok() && !MayReturn(status)) return status;
      if (!status.ok()) NoteOnce(absl::StrCat(status.message(), "; trying again"));
      if (!board_.Show() || (!(status.ok() && jobs_.empty()) && !Pause())) break;
    }
    return absl::OkStatus();
  }

 private:
  // Whether the coordinator has answered before, and may only be restarting.
  bool MayReturn(const absl::Status& status) const {
    return !IsFileError(status) && absl::Now() < last_answer_ + Client::kDefaultPatience &&
           (absl::IsUnavailable(status) || absl::IsDeadlineExceeded(status) ||
            absl::IsCancelled(status));
  }

  // As many as the queue takes.
  absl::Status Submit() {
    for (; !unsubmitted_.empty() && board_.Show(); unsubmitted_.pop_front()) {
      const size_t run = unsubmitted_.front();
      const absl::StatusOr<v1::Job> job = SubmitAnew(run);
      if (absl::IsResourceExhausted(job.status()) && !jobs_.empty()) break;
      ELIGO_RETURN_IF_ERROR(job.status());
      const auto has_tag = [&](const std::string& tag) {
        return absl::c_linear_search(job->tags(), tag);
      };
      if (job->priority() != options_.priority || !std::ranges::all_of(options_.tags, has_tag)) {
        NoteOnce(
            "note: jobs that were submitted before keep their priority and tags; to change those, "
            "cancel them and repeat the command");
      }
      jobs_[job->job_id()] = run;
      last_answer_ = absl::Now();
    }
    return absl::OkStatus();
  }

  // Goes past the tries that failed or were cancelled before.
  absl::StatusOr<v1::Job> SubmitAnew(size_t run) {
    const std::string name = Sha256().Add(grid_.FolderOf(run)).Finish();
    for (int attempt = 1;; ++attempt) {
      options_.request_id = absl::StrCat(SweepTag(board_), "-", name, "-", attempt);
      ELIGO_ASSIGN_OR_RETURN(v1::Job job, SubmitJob(client_, grid_.JobOf(run), options_));
      const bool given_up = IsFinal(job.state()) && job.state() != v1::JOB_STATE_SUCCEEDED;
      if (!given_up) return job;
    }
  }

  absl::Status Collect() {
    const absl::Time asked = absl::Now();
    const JobFilter filter = {
        .tags = {SweepTag(board_)},
        .states = {v1::JOB_STATE_QUEUED, v1::JOB_STATE_RUNNING, v1::JOB_STATE_PAUSED}};
    ELIGO_ASSIGN_OR_RETURN(const std::vector<v1::Job> unfinished, client_.Find(filter));
    last_answer_ = absl::Now();
    pause_ = std::max(kShortestPause, 10 * (last_answer_ - asked));  // To go easy on the server.
    std::map<std::string, size_t> others = jobs_;
    for (const v1::Job& job : unfinished) {
      if (const auto own = others.extract(job.job_id())) board_.Update(own.mapped(), job);
    }
    if (others.empty() && !unfinished.empty()) ExplainWaiting(unfinished);
    for (const auto& [job_id, run] : others) {
      if (!board_.Show()) break;
      const absl::Status fetched = Fetch(job_id, run);
      if (!absl::IsNotFound(fetched) && !absl::IsDataLoss(fetched)) {
        ELIGO_RETURN_IF_ERROR(fetched);
      } else {
        board_.Fail(run, fetched);
        jobs_.erase(job_id);
      }
    }
    return absl::OkStatus();
  }

  // If it is over.
  absl::Status Fetch(const std::string& job_id, size_t run) {
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, client_.Get(job_id));
    if (!IsFinal(job.state())) return absl::OkStatus();
    std::error_code ignored;
    fs::remove_all(board_.PathOf(run), ignored);  // An earlier try, or half a download.
    ELIGO_RETURN_IF_ERROR(client_.Download(job_id, board_.PathOf(run)));
    CompareCode(run);
    board_.Finish(run, job);
    jobs_.erase(job_id);
    return absl::OkStatus();
  }

  // A job that brings no code runs that of its workers, which need not be what its hash is of.
  void CompareCode(size_t run) {
    const Grid::Cell& cell = grid_.CellOf(run);
    const v1::EnvSpec& env = cell.job.spec.env();
    if (!env.code().empty() || env.has_builtin()) return;
    const std::optional<Checkpoint> checkpoint = RunFolder(board_.PathOf(run)).Newest();
    if (!checkpoint) return;
    const std::string& theirs = checkpoint->header.blueprint().trial().code_sha256();
    const std::string& first = first_code_.emplace(NameOf(env), theirs).first->second;
    if (theirs == (cell.trial.code_sha256().empty() ? first : cell.trial.code_sha256())) return;
    NoteOnce(
        absl::StrCat("warning: the workers' code for the environment is not ",
                     cell.trial.code_sha256().empty() ? "the same in all runs" : "this machine's",
                     "; to train on one version, send it with env.code"));
  }

  // Says why, if none of these runs or is about to. They come newest first.
  void ExplainWaiting(const std::vector<v1::Job>& jobs) {
    const auto goes = [](const v1::Job& job) {
      return job.state() == v1::JOB_STATE_RUNNING || job.waiting_reason() == kStartingReason;
    };
    if (std::ranges::any_of(jobs, goes)) return;
    const v1::Job& oldest = jobs.back();
    NoteOnce("waiting: " + (oldest.has_waiting_reason() ? oldest.waiting_reason()
                                                        : "job " + oldest.job_id() + " is paused"));
  }

  void NoteOnce(const std::string& text) {
    if (said_.size() < kMostReasonsSaid && said_.insert(text).second) board_.Note(text);
  }

  // Returns whether the sweep should go on.
  bool Pause() {
    for (const absl::Time end = absl::Now() + pause_; absl::Now() < end;
         absl::SleepFor(kShortestPause)) {
      if (!board_.Show()) return false;
    }
    return true;
  }

  const Grid& grid_;
  const Client& client_;
  SubmitOptions options_;
  Board& board_;
  absl::Time last_answer_ = absl::InfinitePast();
  std::deque<size_t> unsubmitted_;
  std::map<std::string, size_t> jobs_;  // The runs that have yet to be fetched, by their job's id.
  std::map<std::string, std::string> first_code_;  // By the environment's name.
  absl::Duration pause_ = kShortestPause;
  std::set<std::string> said_;
};

}  // namespace

std::string SweepTag(const Board& board) { return "sweep-" + Printable(board.id()); }

absl::Status SweepOnService(const Grid& grid, const Client& client, SubmitOptions options,
                            Board& board) {
  return ServiceSweep(grid, client, std::move(options), board).Run();
}

}  // namespace eligo::cli
