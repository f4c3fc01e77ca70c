// `eligo inspect`, `eligo export` and `eligo report`: the commands that read a run's results.
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/str_cat.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/result_file.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/learning/tally.h"
#include "core/report/report.h"
#include "core/tensor/hash.h"
#include "server/events/new_job.h"
#include "server/store/run_folder.h"
#include "worker/export/onnx_policy.h"
#include "worker/games/roles.h"

namespace eligo::cli {
namespace {

namespace fs = std::filesystem;

int Finish(const absl::Status& status, const std::string& kind, const std::string& path,
           bool json) {
  if (!status.ok()) return Refuse(status);
  json ? PrintJson({{kind, path}}) : Say(absl::StrCat("wrote ", path));
  return kDone;
}

absl::Status WriteModel(const ExportArguments& arguments) {
  ELIGO_ASSIGN_OR_RETURN(const std::string file, ReadFile(arguments.policy, kMaxPolicyBytes));
  absl::StatusOr<Policy> policy = ParsePolicy(file);
  if (policy.ok() && policy->task.has_game()) {
    policy = PolicyOfRole(*policy, arguments.role);
  } else if (policy.ok() && !arguments.role.empty()) {
    policy = absl::InvalidArgumentError("it has one agent, and so no roles");
  }
  const absl::StatusOr<std::string> model =
      policy.ok() ? ExportOnnx(*policy, arguments.parts) : policy.status();
  if (!model.ok()) return Annotate(model.status(), arguments.policy);
  return SaveResult(arguments.onnx, ".onnx", *model);
}

absl::Status WritePage(const ReportArguments& arguments) {
  std::vector<ReportedRun> runs;
  std::set<fs::path> seen;  // A run that two patterns match must not count twice in a median.
  for (const std::string& folder : arguments.runs) {
    ELIGO_ASSIGN_OR_RETURN(ReportedRun run, ReadRun(folder));
    run.label = folder;
    std::error_code error;
    if (seen.insert(fs::canonical(folder, error)).second) runs.push_back(std::move(run));
  }
  return SaveResult(arguments.out, ".html", RenderReport(runs));
}

}  // namespace

int Inspect(const std::string& run, bool json) {
  const std::optional<Checkpoint> checkpoint = RunFolder(run).Newest();
  if (!checkpoint)
    return Refuse(absl::NotFoundError(absl::StrCat(run, " has no whole checkpoint")));
  const v1::CheckpointHeader& header = checkpoint->header;
  v1::Job job = NewJob(header.spec()).job;
  job.clear_job_id();  // A run folder keeps neither.
  job.clear_create_time();
  job.set_state(ShouldStop(header.spec(), header.tally()) ? v1::JOB_STATE_SUCCEEDED
                                                          : v1::JOB_STATE_PAUSED);
  DescribeTally(header.spec(), header.tally(), job);
  job.set_backend(header.blueprint().backend());
  job.set_recoveries(header.recoveries());
  job.set_checkpoint_update(job.updates());
  job.set_parameters_sha256(HashTensors(checkpoint->weights.parameters));
  PrintJob(job, json);
  return kDone;
}

int Export(const ExportArguments& arguments, bool json) {
  return Finish(WriteModel(arguments), "onnx", arguments.onnx, json);
}

int Report(const ReportArguments& arguments, bool json) {
  return Finish(WritePage(arguments), "report", arguments.out, json);
}

}  // namespace eligo::cli
