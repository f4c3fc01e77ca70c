// `eligo train`.
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "cli/commands.h"
#include "cli/interrupt.h"
#include "cli/job_input.h"
#include "cli/local_training.h"
#include "cli/narrator.h"
#include "cli/output.h"
#include "cli/run_names.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/protocol/job_status.h"
#include "server/store/local_run.h"
#include "worker/process/local_machine.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

// False at the end of the file, or after an interrupt.
bool AwaitByte(int descriptor) {
  for (pollfd wanted = {descriptor, POLLIN, 0}; !interrupted;) {
    if (char byte = 0; poll(&wanted, 1, 20) > 0) return read(descriptor, &byte, 1) == 1;
  }
  return false;
}

// It does not repeat what has been `said`.
TrainingHooks Narrating(Narrator& narrator, const std::vector<std::string>& said,
                        int acknowledgements) {
  const auto should_pause = [&] {
    if (!interrupted && !narrator.unheard()) return false;
    narrator.Note("saving a checkpoint; interrupt again to stop at once");
    return true;
  };
  const auto tell = [&](const v1::JobEvent& event) {
    if (std::ranges::count(said, event.notice()) == 0) narrator.Tell(event);
  };
  TrainingHooks hooks = {should_pause, tell, [&](const v1::Job& job) { narrator.Show(job); }};
  if (acknowledgements >= 0) hooks.goes_on = std::bind_front(AwaitByte, acknowledgements);
  return hooks;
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
  if (arguments.acknowledgements >= 0 &&
      fcntl(arguments.acknowledgements, F_SETFD, FD_CLOEXEC) != 0) {
    return narrator.Refuse(absl::InvalidArgumentError("--ack-fd names no open file descriptor"));
  }
  std::string out = arguments.out;
  const absl::StatusOr<JobInput> job = ReadJob(arguments.job, arguments.resume ? &out : nullptr);
  if (!job.ok()) return narrator.Refuse(job.status());
  KeepOutputForResults();
  const std::string device = DeviceFor(job->spec, arguments.device);
  absl::StatusOr<WorkerOptions> opened =
      OpenDevice(device, BesideJob(arguments.access, arguments.job));
  if (!opened.ok()) return narrator.Refuse(opened.status());
  WorkerOptions& worker = *opened;
  worker.prepare = PreparingOnce(worker.prepare);
  const absl::StatusOr<v1::Blueprint> blueprint = CheckRunsHere(*job, worker);
  if (!blueprint.ok()) return narrator.Refuse(Annotate(blueprint.status(), job->label));

  CatchInterrupt();
  const v1::JobSpec& spec = job->spec;
  const absl::StatusOr<fs::path> folder = out.empty() ? MakeRunFolder(spec.name()) : fs::path(out);
  if (!folder.ok()) return narrator.Refuse(folder.status());
  const auto run = arguments.resume ? LocalRun::Resume(*folder, spec, &blueprint->trial(),
                                                       job->files[kCodeFile].bytes())
                                    : LocalRun::Create(*folder, spec, job->files);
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

  const v1::Job status =
      TrainLocally(**run, worker, Narrating(narrator, warnings, arguments.acknowledgements));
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
