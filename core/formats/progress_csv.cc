#include "core/formats/progress_csv.h"

#include <algorithm>
#include <format>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace eligo {
namespace {

constexpr std::string_view kFixedColumns =
    "updates,steps,seconds,episodes,mean_return,mean_episode_length,td_error,entropy,gradient_norm,"
    "trace_norm";
constexpr size_t kMaxFigureNameBytes = 128;

}  // namespace

bool IsFigureName(std::string_view name) {
  const auto allowed = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '/'; };
  return name.size() <= kMaxFigureNameBytes && std::ranges::all_of(name, allowed) &&
         std::ranges::count(name, '/') == 1 && !name.starts_with('/') && !name.ends_with('/');
}

ProgressColumns::ProgressColumns(std::string_view file) {
  std::string_view header = file.substr(0, file.find_first_of("\r\n"));
  const size_t fixed = header.find(kFixedColumns);  // A spreadsheet puts a byte-order mark first.
  if (fixed == std::string_view::npos) return;
  header.remove_prefix(fixed + kFixedColumns.size());
  if (absl::ConsumePrefix(&header, ",")) figures_ = absl::StrSplit(header, ',');
}

bool ProgressColumns::Cover(const v1::Progress& point) {
  const size_t before = figures_.size();
  for (const auto& [name, value] : point.figures()) {
    if (std::ranges::count(figures_, name) == 0) figures_.push_back(name);
  }
  std::sort(figures_.begin() + before, figures_.end());
  return figures_.size() > before;
}

std::string ProgressColumns::Header() const {
  std::string header(kFixedColumns);
  for (const std::string& name : figures_) absl::StrAppend(&header, ",", name);
  return header + "\n";
}

std::string ProgressColumns::Row(const v1::Progress& point) const {
  const std::string episodes =
      point.has_mean_return()
          ? std::format("{:.9g},{:.9g}", point.mean_return(), point.mean_episode_length())
          : ",";
  std::string row =
      std::format("{},{},{:.6f},{},{},{:g},{:g},{:g},{:g}", point.updates(), point.steps(),
                  point.seconds(), point.episodes(), episodes, point.td_error(), point.entropy(),
                  point.gradient_norm(), point.trace_norm());
  for (const std::string& name : figures_) {
    const auto figure = point.figures().find(name);
    row += figure == point.figures().end() ? "," : std::format(",{:g}", figure->second);
  }
  return row + "\n";
}

std::string ProgressColumns::Refit(std::string_view file, int64_t updates) const {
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

}  // namespace eligo
