// Each run is trained as by `train`, so none waits for another's lock. There are two threads for
// each slot, so that one run's files are written while the next one computes.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "absl/strings/str_cat.h"
#include "cli/local_training.h"
#include "cli/sweep/runners.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/protocol/job_status.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

Preparer RefusingOtherEnvironments(const WorkerOptions& worker, SweepTrials& trials, size_t run) {
  return [&worker, &trials, run](const auto&... job) {
    absl::StatusOr<std::shared_ptr<const PreparedJob>> prepared = worker.prepare(job...);
    if (!prepared.ok()) return prepared;
    const std::string_view difference =
        trials.Admit(run, (*prepared)->blueprint().trial(), worker.platform);
    if (!difference.empty()) {
      prepared = absl::InvalidArgumentError(
          absl::StrCat("the environment ", difference,
                       " than when the sweep began; undo that to go on with it, or sweep the new "
                       "one in another folder"));
    }
    return prepared;
  };
}

class LocalSweep {
 public:
  LocalSweep(const Grid& grid, const WorkerOptions& worker, SweepTrials& trials, Board& board)
      : grid_(grid),
        worker_(worker),
        trials_(trials),
        board_(board),
        runs_(board.RunsToDo()),
        threads_(std::min({std::ssize(runs_), int64_t{2} * worker.slots,
                           worker.memory_bytes / grid.most_memory_bytes})),
        free_slots_(worker.slots),
        unstarted_(std::ssize(runs_)),
        working_(threads_) {}

  void Run() {
    std::vector<std::jthread> threads(threads_);
    for (std::jthread& thread : threads) thread = std::jthread([this] { Work(); });
    for (bool over = false; !over;) {
      if (!board_.Show() && !stopping_.exchange(true)) {
        board_.Note("saving the runs that are under way; interrupt again to stop at once");
      }
      std::unique_lock lock(mutex_);
      over = idle_.wait_for(lock, std::chrono::milliseconds(50), [this] { return working_ == 0; });
    }
  }

 private:
  void Work() {
    for (size_t next = 0; !stopping_ && (next = next_++) < runs_.size();) {
      const size_t run = runs_[next];
      const absl::StatusOr<v1::Job> status = Train(run);
      if (!status.ok()) {
        board_.Fail(run, status.status());
      } else if (IsFinal(status->state())) {
        board_.Finish(run, *status);
      } else {
        board_.Update(run, *status);
      }
    }
    const std::scoped_lock lock(mutex_);
    if (--working_ == 0) idle_.notify_one();
  }

  static absl::StatusOr<std::unique_ptr<LocalRun>> OpenRun(const fs::path& path,
                                                           const JobInput& job) {
    std::error_code error;
    if (fs::exists(path / run_files::kJob, error)) {
      return LocalRun::Resume(path, job.spec, nullptr, job.files[kCodeFile].bytes());
    }
    fs::remove_all(path, error);  // It had not begun.
    return LocalRun::Create(path, job.spec, job.files);
  }

  absl::StatusOr<v1::Job> Train(size_t run) {
    const JobInput job = grid_.JobOf(run);
    const auto opened = OpenRun(board_.PathOf(run), job);
    WorkerOptions worker = worker_;
    worker.slots = TakeSlots(job.spec.rollout().shards());
    std::atomic<int> held = worker.slots;
    const auto release = [&] { ReturnSlots(held.exchange(0)); };
    if (!opened.ok() || stopping_) {
      release();
      ELIGO_RETURN_IF_ERROR(opened.status());
      return (*opened)->job().job;
    }
    worker.prepare = PreparingOnce(RefusingOtherEnvironments(worker_, trials_, run));
    v1::Job status = TrainLocally(**opened, worker,
                                  {.should_pause = [this] { return stopping_.load(); },
                                   .tell = [](const v1::JobEvent& /*event*/) {},
                                   .show = [&](const v1::Job& now) { board_.Update(run, now); },
                                   .closing = release});
    release();
    WriteReport((*opened)->lock(), status).IgnoreError();
    if (status.state() != v1::JOB_STATE_QUEUED) return status;
    return absl::FailedPreconditionError(status.waiting_reason());
  }

  // One, unless there are more free than runs that could take them.
  int TakeSlots(int shards) {
    std::unique_lock lock(mutex_);
    freed_.wait(lock, [this] { return free_slots_ > 0; });
    const int64_t takers = std::min(unstarted_--, threads_);
    const int slots = std::clamp(static_cast<int>(free_slots_ / takers), 1, shards);
    free_slots_ -= slots;
    return slots;
  }

  void ReturnSlots(int slots) {
    const std::scoped_lock lock(mutex_);
    free_slots_ += slots;
    freed_.notify_all();
  }

  const Grid& grid_;
  const WorkerOptions& worker_;
  SweepTrials& trials_;
  Board& board_;
  const std::vector<size_t> runs_;
  const int64_t threads_;
  std::atomic<size_t> next_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable freed_;
  std::condition_variable idle_;
  int free_slots_;
  int64_t unstarted_;
  int64_t working_;
};

}  // namespace

void SweepHere(const Grid& grid, const WorkerOptions& worker, SweepTrials& trials, Board& board) {
  LocalSweep(grid, worker, trials, board).Run();
}

}  // namespace eligo::cli
