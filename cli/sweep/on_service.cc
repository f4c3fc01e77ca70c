// Each run is a job, whose request id follows from the sweep's and the run's, so that none is
// submitted twice. Before them come probes: jobs of one rollout, which show the workers' trial.
#include <algorithm>
#include <deque>
#include <map>
#include <ranges>
#include <set>

#include "absl/algorithm/container.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/run_names.h"
#include "cli/submission.h"
#include "cli/sweep/runners.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/protocol/job_status.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

constexpr absl::Duration kShortestPause = absl::Milliseconds(100);
constexpr size_t kMostReasonsSaid = 10;

absl::Status OtherOnWorker(std::string_view difference) {
  return absl::FailedPreconditionError(absl::StrCat(
      "on a worker, the environment ", difference,
      " than here or in the sweep's other runs; give all the same code, packages and data, or send "
      "the files with env.code, and repeat the command"));
}

class ServiceSweep {
 public:
  ServiceSweep(const Grid& grid, const Client& client, SubmitOptions options, SweepTrials& trials,
               Board& board)
      : grid_(grid), client_(client), options_(std::move(options)), trials_(trials), board_(board) {
    options_.tags.push_back(SweepTag(board));
  }

  absl::Status Run() {
    unsubmitted_ = RunsToProbe();
    absl::Status probed = Drain();
    for (const std::string& job_id : std::views::keys(jobs_)) {
      client_.Cancel(job_id).IgnoreError();
      client_.Delete(job_id).IgnoreError();
    }
    if (!probed.ok()) return probed;
    if (!unsubmitted_.empty() || !jobs_.empty()) {
      return absl::CancelledError("interrupted before a worker had tried the environment");
    }
    probing_ = false;
    std::ranges::copy(board_.RunsToDo(), std::back_inserter(unsubmitted_));
    return Drain();
  }

 private:
  absl::Status Drain() {
    while (!unsubmitted_.empty() || !jobs_.empty()) {
      absl::Status status = Submit();
      if (status.ok()) status = Collect();
      if (!status.ok() && !MayReturn(status)) return status;
      if (!status.ok()) NoteOnce(absl::StrCat(status.message(), "; trying again"));
      if (!board_.Show() || (!(status.ok() && jobs_.empty()) && !Pause())) break;
    }
    return absl::OkStatus();
  }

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
      const absl::StatusOr<v1::Job> job = probing_ ? SubmitProbe(run) : SubmitAnew(run);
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

  // Goes past the tries that failed, were cancelled or met another environment.
  absl::StatusOr<v1::Job> SubmitAnew(size_t run) {
    const std::string name = Sha256().Add(grid_.FolderOf(run)).Finish();
    for (int attempt = 1;; ++attempt) {
      options_.request_id = absl::StrCat(SweepTag(board_), "-", name, "-", attempt);
      ELIGO_ASSIGN_OR_RETURN(v1::Job job, SubmitJob(client_, grid_.JobOf(run), options_));
      const bool given_up = IsFinal(job.state()) && job.state() != v1::JOB_STATE_SUCCEEDED;
      std::error_code error;
      if (!given_up && !fs::exists(AsidePath(run, job.job_id()), error)) return job;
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
      if (const auto own = others.extract(job.job_id()); own && !probing_) {
        board_.Update(own.mapped(), job);
      }
    }
    if (others.empty() && !unfinished.empty()) ExplainWaiting(unfinished);
    for (const auto& [job_id, run] : others) {
      if (!board_.Show()) break;
      const absl::Status fetched = Fetch(job_id, run);
      if (!absl::IsNotFound(fetched) && !absl::IsDataLoss(fetched)) {
        ELIGO_RETURN_IF_ERROR(fetched);
      } else {
        if (!probing_) board_.Fail(run, fetched);
        jobs_.erase(job_id);
      }
    }
    return absl::OkStatus();
  }

  // If it is over.
  absl::Status Fetch(const std::string& job_id, size_t run) {
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, client_.Get(job_id));
    if (!IsFinal(job.state())) return absl::OkStatus();
    if (probing_) return FetchProbe(job_id, run);
    std::error_code ignored;
    fs::remove_all(board_.PathOf(run), ignored);  // An earlier try, or half a download.
    ELIGO_RETURN_IF_ERROR(client_.Download(job_id, board_.PathOf(run)));
    if (const std::string_view other = trials_.Admit(run, board_.PathOf(run)); other.empty()) {
      board_.Finish(run, job);
    } else {
      fs::rename(board_.PathOf(run), AsidePath(run, job_id), ignored);
      board_.Fail(run, OtherOnWorker(other));
    }
    jobs_.erase(job_id);
    return absl::OkStatus();
  }

  // Beside the run's own folder, so that it is kept, and the job is not taken for the run again.
  fs::path AsidePath(size_t run, const std::string& job_id) const {
    return board_.PathOf(run).string() + "-other-environment-" + FolderName(job_id);
  }

  // Runs that stand for the environments that the workers' can be held against.
  std::deque<size_t> RunsToProbe() const {
    std::map<std::string_view, size_t> runs;
    for (size_t run = 0; run < grid_.runs(); ++run) {
      const Grid::Cell& cell = grid_.CellOf(run);
      const bool finished = board_.StatusOf(run).state() == v1::JOB_STATE_SUCCEEDED;
      if (finished && !cell.job.spec.env().has_builtin()) runs.emplace(cell.trial_key, run);
    }
    const v1::Trial& own = grid_.CellOf(0).trial;
    if (runs.empty() && !own.step_hashes().empty()) return {0};
    const auto found = std::views::values(runs);
    return {found.begin(), found.end()};
  }

  absl::StatusOr<v1::Job> SubmitProbe(size_t run) {
    JobInput job = grid_.JobOf(run);
    job.spec.clear_evaluation();
    job.spec.clear_stop();
    job.spec.mutable_stop()->set_steps(1);
    options_.request_id = absl::StrCat(SweepTag(board_), "-", absl::ToUnixNanos(begun_), "-", run);
    return SubmitJob(client_, job, options_);
  }

  // One that failed shows nothing, and the runs will say why.
  absl::Status FetchProbe(const std::string& job_id, size_t run) {
    const fs::path folder = board_.path() / ".probe";
    std::error_code ignored;
    fs::remove_all(folder, ignored);
    ELIGO_RETURN_IF_ERROR(client_.Download(job_id, folder));
    const std::string_view difference = trials_.Admit(run, folder);
    fs::remove_all(folder, ignored);
    client_.Delete(job_id).IgnoreError();
    jobs_.erase(job_id);
    if (difference.empty()) return absl::OkStatus();
    const bool has_runs = board_.RunsToDo().size() < grid_.runs();
    return has_runs ? EnvironmentChanged(difference, board_) : OtherOnWorker(difference);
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
  SweepTrials& trials_;
  Board& board_;
  const absl::Time begun_ = absl::Now();
  bool probing_ = true;  // Whether the jobs are probes, and not the runs themselves.
  absl::Time last_answer_ = absl::InfinitePast();
  std::deque<size_t> unsubmitted_;
  std::map<std::string, size_t> jobs_;  // The runs that have yet to be fetched, by their job's id.
  absl::Duration pause_ = kShortestPause;
  std::set<std::string> said_;
};

}  // namespace

std::string SweepTag(const Board& board) { return "sweep-" + Printable(board.id()); }

absl::Status SweepOnService(const Grid& grid, const Client& client, SubmitOptions options,
                            SweepTrials& trials, Board& board) {
  return ServiceSweep(grid, client, std::move(options), trials, board).Run();
}

}  // namespace eligo::cli
