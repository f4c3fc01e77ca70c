#pragma once

#include <filesystem>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "core/formats/progress_csv.h"

namespace eligo {

// Keeps a run folder's progress.csv, evaluation.csv and TensorBoard events up to date.
class CurveFiles {
 public:
  CurveFiles(const std::filesystem::path& folder, bool evaluates);

  // Comes first. Leaves the whole rows up to this update, and makes the events anew from them.
  // `seconds` is how long the job had trained by then.
  absl::Status Open(int64_t updates, double seconds);

  // After an error a file may end in half a row, so nothing more may be added.
  absl::Status Record(std::span<const v1::JobEvent> events);

 private:
  template <typename Point>
  struct Table {
    explicit Table(std::filesystem::path file);
    absl::Status Cut(int64_t updates) const;
    absl::Status Add(const Point& point);
    // Appends the rows that were added, and returns them under the header.
    absl::StatusOr<std::string> Flush();

    std::filesystem::path path;
    CsvColumns<Point> columns;
    std::string rows;
  };

  absl::Status Flush();
  absl::Status Cut(int64_t updates);

  Table<v1::Progress> progress_;
  Table<v1::Evaluation> evaluation_;
  int64_t cut_at_ = 0;  // The update that the tables were last cut back to.
  bool evaluates_;
  std::filesystem::path events_;  // The file that is being added to.
  double start_ = 0;              // In Unix seconds, had the job trained without a break.
};

}  // namespace eligo
