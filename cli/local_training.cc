#include "cli/local_training.h"

#include <mutex>

#include "absl/time/clock.h"
#include "core/base/build_id.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/protocol/job_status.h"
#include "core/report/report.h"
#include "server/coordinator/host.h"

namespace eligo::cli {
namespace {

// A long run's report is there to look at while it trains, and after a crash.
constexpr absl::Duration kFirstReport = absl::Seconds(2);
constexpr absl::Duration kReportInterval = absl::Seconds(15);

// Waits for the checkpoint that a job ends or pauses with.
class ClosingObserver final : public Observer {
 public:
  explicit ClosingObserver(std::function<void()> closing) : closing_(std::move(closing)) {}

  void Before(const Event& /*event*/, absl::Time /*now*/) override {}
  void After(std::span<const Effect> effects, absl::Time /*now*/) override {
    for (const Effect& effect : effects) {
      const auto* write = std::get_if<effect::WriteCheckpoint>(&effect);
      if (write != nullptr && write->checkpoint.header.closing()) closing_();
    }
  }

 private:
  const std::function<void()> closing_;
};

// A coordinator with one worker, connected for as long as this lives.
class LocalCluster {
 public:
  LocalCluster(LocalRun& run, const WorkerOptions& worker, Observer& observer, bool lock_step)
      : host_(run, {.settings = {.build = BuildId(),
                                 .worker_timeout = absl::InfiniteDuration(),
                                 .wait_for_disk = false,
                                 .lock_step = lock_step,
                                 .most_inline_parameters = INT64_MAX},
                    .observer = &observer}),
        pool_(/*spin=*/worker.slots > 1),
        worker_(worker, pool_, [this](ToCoordinator envelope) { Deliver(std::move(envelope)); }),
        id_(host_.Connect([this](ToWorker envelope) { worker_.Receive(std::move(envelope)); })) {
    Deliver(worker_.Hello());
  }
  ~LocalCluster() { host_.Disconnect(id_, "the run is over"); }

  Host& host() { return host_; }

 private:
  void Deliver(ToCoordinator envelope) { host_.Post(event::WorkerSaid{id_, std::move(envelope)}); }

  Host host_;
  ThreadPool pool_;
  Worker worker_;
  const WorkerId id_;
};

}  // namespace

Preparer PreparingOnce(Preparer prepare) {
  struct Once {
    std::once_flag once;
    absl::StatusOr<std::shared_ptr<const PreparedJob>> prepared;
  };
  return [prepare = std::move(prepare), first = std::make_shared<Once>()](const auto&... job) {
    std::call_once(first->once, [&] { first->prepared = prepare(job...); });
    return first->prepared;
  };
}

v1::Job TrainLocally(LocalRun& run, const WorkerOptions& worker, const TrainingHooks& hooks) {
  ClosingObserver observer(hooks.closing);
  const bool lock_step = hooks.goes_on != nullptr;
  WorkerOptions options = worker;
  options.answers_at_each_point = lock_step;
  LocalCluster cluster(run, options, observer, lock_step);
  Host& host = cluster.host();
  const std::string& job_id = run.job().job.job_id();
  host.Post(run.job());

  bool pausing = false;
  const auto pause = [&] {
    pausing = true;
    host.Post(event::DesiredStateChanged{job_id, DesiredState::kPause});
  };
  absl::Time next_report = absl::Now() + kFirstReport;
  for (uint64_t version = 0;; host.AwaitRecord(version, absl::Milliseconds(50))) {
    if (!pausing && hooks.should_pause()) pause();
    const std::optional<v1::Job> live = host.Status(job_id);
    v1::Job recorded = run.Status();
    if (const absl::Status in_place = run.lock().CheckInPlace(); !in_place.ok()) {
      recorded.set_state(v1::JOB_STATE_FAILED);
      recorded.set_error(Printable(in_place.message()));
      return recorded;
    }
    for (const v1::JobEvent& event : run.TakeNews()) {
      hooks.tell(event);
      if (!lock_step || pausing || !(event.has_progress() || event.has_evaluation())) continue;
      hooks.goes_on() ? host.Post(event::Acknowledged{job_id}) : pause();
    }
    if (!live || recorded.state() == v1::JOB_STATE_PAUSED) return recorded;
    if (live->has_waiting_reason() && live->waiting_reason() != kStartingReason) return *live;
    hooks.show(*live);
    if (absl::Now() > next_report) {
      WriteReport(run.lock(), *live).IgnoreError();  // The last one speaks for all.
      next_report = absl::Now() + kReportInterval;
    }
  }
}

absl::Status WriteReport(const FolderLock& folder, const v1::Job& status) {
  ELIGO_RETURN_IF_ERROR(folder.CheckInPlace());
  ELIGO_ASSIGN_OR_RETURN(ReportedRun run, ReadRun(folder.path()));
  run.status = status;
  return folder.Explain(
      WriteFileAtomically(folder.PinnedPath() / run_files::kReport, RenderReport({&run, 1})));
}

}  // namespace eligo::cli
