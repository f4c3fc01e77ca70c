// A run's learning curves, as progress.csv has them.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo {

inline constexpr std::array<std::string_view, 10> kCurveColumns = {
    "steps",    "mean_return", "episodes",      "updates",   "seconds", "mean_episode_length",
    "td_error", "entropy",     "gradient_norm", "trace_norm"};

inline constexpr std::string_view kEvaluationColumn = "evaluation/mean_return";

// A row, in the order of its curve's columns. A value that is missing is NaN; the steps never are.
struct CurvePoint : std::vector<double> {
  double steps() const { return (*this)[0]; }
  double mean_return() const { return (*this)[1]; }
  double episodes() const { return (*this)[2]; }
  double seconds() const { return (*this)[4]; }
};

struct LearningCurve {
  std::vector<std::string> columns;  // kCurveColumns, and then the figures.
  std::vector<CurvePoint> points;    // By steps.
};

// Takes the file as a spreadsheet saves it, too: with a byte-order mark, CRLF,
// quotes, and rows or columns added, removed or moved. Half a last row, which a crash may leave, is
// ignored. Fails with InvalidArgument, naming `file_name`, the row and the cause.
absl::StatusOr<LearningCurve> ParseCurve(std::string_view csv, std::string_view file_name);

// Adds kEvaluationColumn, with values at the points that have an evaluation's steps.
void AddEvaluations(const LearningCurve& evaluations, LearningCurve& curve);

// At most `limit` points, which is 3 or more: the first, the last, and the means of equal runs of
// those between.
std::vector<CurvePoint> ThinCurve(std::span<const CurvePoint> curve, size_t limit);

}  // namespace eligo
