// report.html: the curves and settings of one run or of several, in one offline file
// (docs/reports.md). The page draws itself from the data that is written into it here.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/report/curve.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/status.pb.h"

namespace eligo {

struct ReportedRun {
  std::string label;  // Tells it from the other runs on the page.
  v1::JobSpec spec;   // Resolved.
  LearningCurve curve;
  std::optional<v1::Job> status;  // A run folder keeps none.
};

// From the folder's job.yaml, progress.csv and any evaluation.csv. It gets no label.
absl::StatusOr<ReportedRun> ReadRun(const std::filesystem::path& folder);

// Takes at least one run. The page's size does not grow with the length of a run.
std::string RenderReport(std::span<const ReportedRun> runs);

}  // namespace eligo
