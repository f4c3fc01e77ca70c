#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/job/job_file.h"
#include "core/report/curve.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/status.pb.h"

namespace eligo {

struct ReportedRun {
  std::string label;  // Tells it from the other runs on the page.
  v1::JobSpec spec;   // Resolved.
  LearningCurve curve = {.columns = {kCurveColumns.begin(), kCurveColumns.end()}};
  std::optional<v1::Job> status;  // Of run folders, only a sweep's keep one.
  std::vector<Setting> varied;    // By a sweep.
};

// From the folder's status.json, if that is there and whole.
std::optional<v1::Job> ReadStatus(const std::filesystem::path& folder);

// From the folder's job.yaml, progress.csv, and any evaluation.csv and status. It gets no label.
absl::StatusOr<ReportedRun> ReadRun(const std::filesystem::path& folder);

}  // namespace eligo
