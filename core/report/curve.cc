#include "core/report/curve.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "core/base/status_macros.h"
#include "core/formats/progress_csv.h"
#include "core/job/wording.h"
#include "core/protocol/figures.h"

namespace eligo {
namespace {

constexpr double kMissing = std::numeric_limits<double>::quiet_NaN();
constexpr std::string_view kHowToSave =
    "save it as CSV in UTF-8, with commas between cells and plain numbers such as 1234.5";

// Takes one row off the front of `csv`. Returns whether a line break ended it.
bool TakeRow(std::string_view& csv, std::vector<std::string_view>& cells) {
  cells.clear();
  for (bool more = true; more; more = absl::ConsumePrefix(&csv, ",")) {
    size_t size = 0;
    for (bool quoted = false; size < csv.size(); ++size) {
      const char c = csv[size];
      if (!quoted && (c == ',' || c == '\n' || c == '\r')) break;
      quoted ^= c == '"';
    }
    const std::string_view cell = absl::StripAsciiWhitespace(csv.substr(0, size));
    cells.push_back(absl::StripSuffix(absl::StripPrefix(cell, "\""), "\""));
    csv.remove_prefix(size);
  }
  const bool carriage_return = absl::ConsumePrefix(&csv, "\r");
  return absl::ConsumePrefix(&csv, "\n") || carriage_return;
}

std::vector<std::string> ColumnsOf(std::span<const std::string_view> header) {
  std::vector<std::string> columns(kCurveColumns.begin(), kCurveColumns.end());
  for (const std::string_view name : header) {
    if (IsFigureName(name) && columns.size() < kCurveColumns.size() + kMaxFigures &&
        std::ranges::count(columns, name) == 0) {
      columns.emplace_back(name);
    }
  }
  return columns;
}

// Where each column is in a row; past its end if the file lacks it.
using Places = std::vector<size_t>;

absl::StatusOr<Places> FindColumns(std::span<const std::string> columns,
                                   std::span<const std::string_view> header) {
  Places places;
  for (const std::string& name : columns)
    places.push_back(std::ranges::find(header, name) - header.begin());
  if (places[0] < header.size() && places[1] < header.size()) return places;
  return absl::InvalidArgumentError(
      absl::StrCat("it must name the columns steps and mean_return, and its first cell is ",
                   Quoted(header.front()), "; ", kHowToSave));
}

absl::StatusOr<CurvePoint> ParsePoint(std::span<const std::string_view> cells,
                                      const Places& places) {
  CurvePoint point;
  point.resize(places.size(), kMissing);
  for (size_t i = 0; i < point.size(); ++i) {
    if (places[i] >= cells.size() || cells[places[i]].empty()) continue;
    if (!absl::SimpleAtod(cells[places[i]], &point[i])) {
      point[i] = kMissing;
      if (i >= kCurveColumns.size()) continue;  // It may be a column of the user's own.
      return absl::InvalidArgumentError(absl::StrCat(kCurveColumns[i], " is ",
                                                     Quoted(cells[places[i]]),
                                                     ", which is no number; ", kHowToSave));
    }
    if (std::isinf(point[i])) point[i] = kMissing;
  }
  if (point.steps() >= 0) return point;
  return absl::InvalidArgumentError("it has no count of steps");
}

CurvePoint Mean(std::span<const CurvePoint> points) {
  CurvePoint mean;
  mean.resize(points.front().size());
  for (size_t i = 0; i < mean.size(); ++i) {
    int count = 0;
    for (const CurvePoint& point : points) {
      if (!std::isnan(point[i])) mean[i] += (point[i] - mean[i]) / ++count;
    }
    if (count == 0) mean[i] = kMissing;
  }
  return mean;
}

}  // namespace

absl::StatusOr<LearningCurve> ParseCurve(std::string_view csv, std::string_view file_name) {
  int64_t row = 1;
  const auto here = [&](const absl::Status& fault) {
    return Annotate(fault, absl::StrCat(file_name, ", row ", row));
  };
  absl::ConsumePrefix(&csv, "\xEF\xBB\xBF");
  std::vector<std::string_view> cells;
  TakeRow(csv, cells);
  const size_t width = cells.size();
  LearningCurve curve = {.columns = ColumnsOf(cells)};
  const absl::StatusOr<Places> places = FindColumns(curve.columns, cells);
  if (!places.ok()) return here(places.status());

  for (++row; !csv.empty(); ++row) {
    const bool ended = TakeRow(csv, cells);
    if (std::ranges::all_of(cells, &std::string_view::empty)) continue;
    if (cells.size() > width) {
      return here(absl::InvalidArgumentError(absl::StrCat(
          "it has ", cells.size(), " cells, and the first row has ", width, "; ", kHowToSave)));
    }
    const absl::StatusOr<CurvePoint> point = ParsePoint(cells, *places);
    if (!ended && (cells.size() < width || !point.ok())) break;
    if (!point.ok()) return here(point.status());
    curve.points.push_back(*point);
  }
  std::ranges::stable_sort(curve.points, {}, &CurvePoint::steps);
  return curve;
}

void AddEvaluations(const LearningCurve& evaluations, LearningCurve& curve) {
  if (evaluations.points.empty()) return;
  curve.columns.emplace_back(kEvaluationColumn);
  for (CurvePoint& point : curve.points) {
    const auto found =
        std::ranges::equal_range(evaluations.points, point.steps(), {}, &CurvePoint::steps);
    point.push_back(found.empty() ? kMissing : found.front().mean_return());
  }
}

std::vector<CurvePoint> ThinCurve(std::span<const CurvePoint> curve, size_t limit) {
  if (curve.size() <= limit) return {curve.begin(), curve.end()};
  const std::span<const CurvePoint> inner = curve.subspan(1, curve.size() - 2);
  const auto start = [&](size_t part) { return part * inner.size() / (limit - 2); };
  std::vector<CurvePoint> thin = {curve.front()};
  for (size_t part = 0; part < limit - 2; ++part) {
    thin.push_back(Mean(inner.subspan(start(part), start(part + 1) - start(part))));
  }
  thin.push_back(curve.back());
  return thin;
}

}  // namespace eligo
