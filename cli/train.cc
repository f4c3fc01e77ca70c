// `eligo train`: the service in one process, with a function call for a link.
#include <google/protobuf/util/message_differencer.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/job_input.h"
#include "cli/narrator.h"
#include "cli/output.h"
#include "cli/run_names.h"
#include "core/base/build_id.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/protocol/job_status.h"
#include "core/report/report.h"
#include "server/coordinator/host.h"
#include "server/store/local_run.h"
#include "worker/process/local_machine.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

// A long run's report is there to look at while it trains, and after a crash.
constexpr absl::Duration kFirstReport = absl::Seconds(2);
constexpr absl::Duration kReportInterval = absl::Seconds(15);

// A coordinator with one worker, connected for as long as this lives.
class LocalCluster {
 public:
  LocalCluster(LocalRun& run, const WorkerOptions& worker)
      : host_(run, {.settings = {.build = BuildId(),
                                 .worker_timeout = absl::InfiniteDuration(),
                                 .wait_for_disk = false,
                                 .most_inline_parameters = INT64_MAX}}),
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

// The job is planned to check it, to prepare it and to start it, and each time could cost the start
// of a Python.
Planner PlannedAhead(const Planner& plan, const JobInput& job) {
  return [plan, spec = job.spec, program = plan(job.spec, job.code)](const v1::JobSpec& asked,
                                                                     const Buffer& code) {
    return google::protobuf::util::MessageDifferencer::Equals(asked, spec) ? program
                                                                           : plan(asked, code);
  };
}

absl::Status WriteReport(const FolderLock& folder, const v1::Job& status) {
  ELIGO_RETURN_IF_ERROR(folder.CheckInPlace());
  ELIGO_ASSIGN_OR_RETURN(ReportedRun run, ReadRun(folder.path()));
  run.status = status;
  return folder.Explain(
      WriteFileAtomically(folder.PinnedPath() / run_files::kReport, RenderReport({&run, 1})));
}

// Returns when the job is over, paused by an interrupt, or queued because the one worker refused
// it. It does not repeat what has been `said`.
v1::Job Run(LocalRun& run, const WorkerOptions& worker, const std::vector<std::string>& said,
            Narrator& narrator) {
  LocalCluster cluster(run, worker);
  Host& host = cluster.host();
  const std::string& job_id = run.job().job.job_id();
  host.Post(run.job());

  bool pausing = false;
  absl::Time next_report = absl::Now() + kFirstReport;
  for (uint64_t version = 0;; host.AwaitRecord(version, absl::Milliseconds(50))) {
    if ((interrupted || narrator.unheard()) && !std::exchange(pausing, true)) {
      narrator.Note("saving a checkpoint; interrupt again to stop at once");
      host.Post(event::DesiredStateChanged{job_id, DesiredState::kPause});
    }
    const std::optional<v1::Job> live = host.Status(job_id);
    v1::Job recorded = run.Status();
    if (const absl::Status in_place = run.lock().CheckInPlace(); !in_place.ok()) {
      recorded.set_state(v1::JOB_STATE_FAILED);
      recorded.set_error(Printable(in_place.message()));
      return recorded;
    }
    for (const v1::JobEvent& event : run.TakeNews()) {
      if (std::ranges::count(said, event.notice()) == 0) narrator.Tell(event);
    }
    if (!live || recorded.state() == v1::JOB_STATE_PAUSED) return recorded;
    if (live->has_waiting_reason() && live->waiting_reason() != kStartingReason) return *live;
    narrator.Show(*live);
    if (absl::Now() > next_report) {
      WriteReport(run.lock(), *live).IgnoreError();  // The last one speaks for all.
      next_report = absl::Now() + kReportInterval;
    }
  }
}

void PrintOutcome(const v1::Job& status, const fs::path& folder,
                  std::optional<int64_t> resumed_from, bool json) {
  if (json) {
    Json value = JobToJson(status);
    value["run_dir"] = folder.string();
    if (resumed_from) value["resumed_from_update"] = *resumed_from;
    PrintJson(value);
  } else {
    PrintJob(status, json);
  }
  if (status.state() == v1::JOB_STATE_PAUSED) {
    Say("interrupted; to go on, repeat the command with --resume");
  } else if (status.has_error()) {
    Say(absl::StrCat("eligo: the job failed: ", status.error()));
  } else {
    Say(absl::StrCat("the policy is ", (folder / run_files::kPolicy).string()));
  }
}

}  // namespace

int Train(const TrainArguments& arguments, bool json) {
  Narrator narrator(arguments.events);
  std::string out = arguments.out;
  const absl::StatusOr<JobInput> job = ReadJob(arguments.job, arguments.resume ? &out : nullptr);
  if (!job.ok()) return narrator.Refuse(job.status());
  KeepOutputForResults();
  const std::string device = DeviceFor(job->spec, arguments.device);
  absl::StatusOr<WorkerOptions> opened =
      OpenDevice(device, BesideJob(arguments.access, arguments.job));
  if (!opened.ok()) return narrator.Refuse(opened.status());
  WorkerOptions& worker = *opened;
  worker.plan = PlannedAhead(worker.plan, *job);
  const absl::StatusOr<v1::Blueprint> blueprint = CheckRunsHere(*job, worker);
  if (!blueprint.ok()) return narrator.Refuse(Annotate(blueprint.status(), job->label));

  CatchInterrupt();
  const v1::JobSpec& spec = job->spec;
  const absl::StatusOr<fs::path> folder = out.empty() ? MakeRunFolder(spec.name()) : fs::path(out);
  if (!folder.ok()) return narrator.Refuse(folder.status());
  const auto run = arguments.resume
                       ? LocalRun::Resume(*folder, spec, blueprint->trial(), job->code.bytes())
                       : LocalRun::Create(*folder, spec, job->init_file, job->code.bytes());
  if (!run.ok()) return narrator.Refuse(run.status());

  const int offered = ThreadsFor(worker, arguments.threads);
  worker.slots = std::min(offered, spec.rollout().shards());
  const int64_t first_update = (*run)->job().job.updates();
  narrator.Start(
      *folder, (*run)->job().job,
      absl::StrCat(arguments.resume ? "resuming " : "training ", spec.name(),
                   arguments.resume ? absl::StrCat(" from update ", first_update) : "", " in ",
                   folder->string(), ": ", blueprint->backend(), " backend",
                   device == "cpu" ? "" : " on " + device, ", ", Plural(worker.slots, "thread")));
  if (const std::string& file = blueprint->trial().file(); !file.empty()) {
    narrator.Note(absl::StrCat("the environment is from ", file));
  }
  const std::vector<std::string> warnings = Warnings(spec, *blueprint, offered);
  for (const std::string& warning : warnings) narrator.Note(absl::StrCat("note: ", warning));

  const v1::Job status = Run(**run, worker, warnings, narrator);
  const absl::Status reported = WriteReport((*run)->lock(), status);
  if (!reported.ok())
    narrator.Note(absl::StrCat("note: no report was written: ", reported.message()));
  narrator.End(status);
  if (status.state() == v1::JOB_STATE_QUEUED) {
    return narrator.Refuse(absl::FailedPreconditionError(status.waiting_reason()));
  }
  if (!arguments.events) {
    PrintOutcome(status, *folder, arguments.resume ? std::optional(first_update) : std::nullopt,
                 json);
  }
  return status.state() == v1::JOB_STATE_PAUSED ? kInterrupted : ExitStatusOf(status);
}

}  // namespace eligo::cli
