// Each run is trained as by `train`, so none waits for another's lock. There are two threads for
// each slot, so that one run's files are written while the next one computes.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <set>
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

Preparer RefusingOtherCode(Preparer prepare, std::string code_sha256) {
  return [prepare = std::move(prepare), code_sha256 = std::move(code_sha256)](const auto&... job) {
    absl::StatusOr<std::shared_ptr<const PreparedJob>> prepared = prepare(job...);
    if (prepared.ok() && (*prepared)->blueprint().trial().code_sha256() != code_sha256) {
      prepared = absl::InvalidArgumentError(
          "the environment's code has changed since the sweep began; undo that to go on with it, "
          "or repeat the command to sweep the new code");
    }
    return prepared;
  };
}

class LocalSweep {
 public:
  LocalSweep(const Grid& grid, const WorkerOptions& worker, Board& board)
      : grid_(grid),
        worker_(worker),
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
      return LocalRun::Resume(path, job.spec, nullptr, job.code.bytes());
    }
    fs::remove_all(path, error);  // It had not begun.
    return LocalRun::Create(path, job.spec, job.init_file.bytes(), job.code.bytes());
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
    worker.prepare =
        PreparingOnce(RefusingOtherCode(worker.prepare, grid_.CellOf(run).trial.code_sha256()));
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

absl::Status CheckSameEpisodes(const Grid& grid, const v1::Platform& platform, const Board& board) {
  std::set<std::string> checked;                                // Trials, which most cells share.
  for (size_t run = 0; run < grid.runs(); run += grid.seeds) {  // Those with the trial's seed.
    const v1::Trial& now = grid.CellOf(run).trial;
    if (now.step_hashes().empty() || !now.inexact_reason().empty() ||
        checked.contains(now.SerializeAsString())) {
      continue;
    }
    const std::optional<Checkpoint> checkpoint = RunFolder(board.PathOf(run)).Newest();
    if (!checkpoint) continue;
    const v1::Platform& theirs = checkpoint->header.platform();
    const v1::Trial& then = checkpoint->header.blueprint().trial();
    // On another kind of machine, the same environment may round otherwise.
    if (!then.inexact_reason().empty() || theirs.libraries() != platform.libraries() ||
        theirs.instruction_set() != platform.instruction_set()) {
      continue;
    }
    const auto [own, other] = std::ranges::mismatch(now.step_hashes(), then.step_hashes());
    if (own != now.step_hashes().end() && other != then.step_hashes().end()) {
      return absl::FailedPreconditionError(absl::StrCat(
          "the environment gives other episodes than it did for the runs in ",
          board.path().string(),
          ", as when a package or a data file has changed; undo that to go on with them, or name a "
          "new folder with --out"));
    }
    checked.insert(now.SerializeAsString());
  }
  return absl::OkStatus();
}

void SweepHere(const Grid& grid, const WorkerOptions& worker, Board& board) {
  LocalSweep(grid, worker, board).Run();
}

}  // namespace eligo::cli
