#include "core/formats/progress_csv.h"

#include <algorithm>
#include <format>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "core/job/metrics.h"

namespace eligo {
namespace {

constexpr size_t kMaxFigureNameBytes = 128;

// Each kind of row has fixed columns, and then figures.

std::string_view FixedColumns(const v1::Progress& /*point*/) {
  return "updates,steps,seconds,episodes,mean_return,mean_episode_length,td_error,entropy,"
         "gradient_norm,trace_norm";
}

std::string FixedCells(const v1::Progress& point) {
  const std::string episodes =
      point.has_mean_return()
          ? std::format("{:.9g},{:.9g}", point.mean_return(), point.mean_episode_length())
          : ",";
  return std::format("{},{},{:.6f},{},{},{:g},{:g},{:g},{:g}", point.updates(), point.steps(),
                     point.seconds(), point.episodes(), episodes, point.td_error(), point.entropy(),
                     point.gradient_norm(), point.trace_norm());
}

const auto& FiguresOf(const v1::Progress& point) { return point.figures(); }

std::string_view FixedColumns(const v1::Evaluation& /*point*/) {
  return "updates,steps,episodes,mean_return,std_return,min_return,max_return,mean_episode_length,"
         "cut_episodes";
}

std::string FixedCells(const v1::Evaluation& point) {
  return std::format("{},{},{},{},{},{},{},{},{}", point.updates(), point.steps(), point.episodes(),
                     point.mean_return(), point.std_return(), point.min_return(),
                     point.max_return(), point.mean_episode_length(), point.cut_episodes());
}

Metrics FiguresOf(const v1::Evaluation& point) {
  Metrics figures;
  for (const auto& [key, mean] : point.metrics()) figures[absl::StrCat(kMetricPrefix, key)] = mean;
  if (point.has_wins()) {
    figures["games/wins"] = point.wins();
    figures["games/draws"] = point.draws();
    figures["games/losses"] = point.losses();
  }
  return figures;
}

}  // namespace

bool IsFigureName(std::string_view name) {
  if (absl::ConsumePrefix(&name, kMetricPrefix)) return IsMetricKey(name);
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '/'; };
  return name.size() <= kMaxFigureNameBytes && std::ranges::all_of(name, allowed) &&
         std::ranges::count(name, '/') == 1 && !name.starts_with('/') && !name.ends_with('/');
}

template <typename Point>
CsvColumns<Point>::CsvColumns(std::string_view file) {
  std::string_view header = file.substr(0, file.find_first_of("\r\n"));
  const std::string_view columns = FixedColumns(Point());
  const size_t fixed = header.find(columns);  // A spreadsheet puts a byte-order mark first.
  if (fixed == std::string_view::npos) return;
  header.remove_prefix(fixed + columns.size());
  if (absl::ConsumePrefix(&header, ",")) figures_ = absl::StrSplit(header, ',');
}

template <typename Point>
bool CsvColumns<Point>::Cover(const Point& point) {
  const size_t before = figures_.size();
  for (const auto& [name, value] : FiguresOf(point)) {
    if (std::ranges::count(figures_, name) == 0) figures_.push_back(name);
  }
  std::sort(figures_.begin() + before, figures_.end());
  return figures_.size() > before;
}

template <typename Point>
std::string CsvColumns<Point>::Header() const {
  std::string header(FixedColumns(Point()));
  for (const std::string& name : figures_) absl::StrAppend(&header, ",", name);
  return header + "\n";
}

template <typename Point>
std::string CsvColumns<Point>::Row(const Point& point) const {
  std::string row = FixedCells(point);
  const auto& figures = FiguresOf(point);
  for (const std::string& name : figures_) {
    const auto figure = figures.find(name);
    row += figure == figures.end() ? "," : std::format(",{:.9g}", figure->second);
  }
  return row + "\n";
}

template <typename Point>
std::string CsvColumns<Point>::Refit(std::string_view file, int64_t updates) const {
  std::string kept = Header();
  const int64_t commas = std::ranges::count(kept, ',');
  // A crash may have left half a row.
  for (std::string_view row : absl::StrSplit(file.substr(0, file.rfind('\n') + 1), '\n')) {
    absl::ConsumeSuffix(&row, "\r");
    int64_t update = 0;
    if (!absl::SimpleAtoi(row.substr(0, row.find(',')), &update) || update > updates) continue;
    const int64_t missing = std::max<int64_t>(0, commas - std::ranges::count(row, ','));
    absl::StrAppend(&kept, row, std::string(missing, ','), "\n");
  }
  return kept;
}

template class CsvColumns<v1::Progress>;
template class CsvColumns<v1::Evaluation>;

}  // namespace eligo
