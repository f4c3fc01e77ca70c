#include "core/report/reported_run.h"

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"

namespace eligo {

absl::StatusOr<ReportedRun> ReadRun(const std::filesystem::path& folder) {
  const std::filesystem::path job = folder / run_files::kJob;
  if (std::error_code error; !std::filesystem::exists(job, error) && !error) {
    return absl::NotFoundError(
        absl::StrCat(folder.string(), " is not a run's folder: it holds no ", run_files::kJob));
  }
  ReportedRun run;
  ELIGO_ASSIGN_OR_RETURN(const std::string text, ReadFile(job, kMaxJobBytes));
  ELIGO_ASSIGN_OR_RETURN(run.spec, ParseJob(text, job.string()));
  const std::filesystem::path progress = folder / run_files::kProgress;
  ELIGO_ASSIGN_OR_RETURN(const std::string csv, ReadFile(progress));
  ELIGO_ASSIGN_OR_RETURN(run.curve, ParseCurve(csv, progress.string()));
  const std::filesystem::path evaluation = folder / run_files::kEvaluation;
  if (const absl::StatusOr<std::string> rows = ReadFile(evaluation); rows.ok()) {
    ELIGO_ASSIGN_OR_RETURN(const LearningCurve evaluations, ParseCurve(*rows, evaluation.string()));
    AddEvaluations(evaluations, run.curve);
  }
  return run;
}

}  // namespace eligo
