#include "core/report/reported_run.h"

#include <google/protobuf/util/json_util.h>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"

namespace eligo {

std::optional<v1::Job> ReadStatus(const std::filesystem::path& folder) {
  v1::Job status;
  const absl::StatusOr<std::string> text = ReadFile(folder / run_files::kStatus, kMaxJobBytes);
  const bool whole = text.ok() && google::protobuf::util::JsonStringToMessage(
                                      *text, &status, {.ignore_unknown_fields = true})
                                      .ok();
  return whole ? std::optional(std::move(status)) : std::nullopt;
}

absl::StatusOr<ReportedRun> ReadRun(const std::filesystem::path& folder) {
  const std::filesystem::path job = folder / run_files::kJob;
  if (std::error_code error; !std::filesystem::exists(job, error) && !error) {
    return absl::NotFoundError(
        absl::StrCat(folder.string(), " is not a run's folder: it holds no ", run_files::kJob));
  }
  ReportedRun run;
  ELIGO_ASSIGN_OR_RETURN(const std::string text, ReadFile(job, kMaxJobBytes));
  ELIGO_ASSIGN_OR_RETURN(run.spec, ParseStoredJob(text, job.string()));
  const std::filesystem::path progress = folder / run_files::kProgress;
  ELIGO_ASSIGN_OR_RETURN(const std::string csv, ReadFile(progress));
  ELIGO_ASSIGN_OR_RETURN(run.curve, ParseCurve(csv, progress.string()));
  const std::filesystem::path evaluation = folder / run_files::kEvaluation;
  if (const absl::StatusOr<std::string> rows = ReadFile(evaluation); rows.ok()) {
    ELIGO_ASSIGN_OR_RETURN(const LearningCurve evaluations, ParseCurve(*rows, evaluation.string()));
    AddEvaluations(evaluations, run.curve);
  }
  run.status = ReadStatus(folder);
  if (run.status && !run.curve.points.empty() &&
      run.curve.points.back().steps() > static_cast<double>(run.status->steps())) {
    run.status.reset();  // The run has gone on since.
  }
  return run;
}

}  // namespace eligo
