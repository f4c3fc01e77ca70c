#include "cli/sweep/outcome.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/formats/run_files.h"
#include "core/job/secrets.h"
#include "core/protocol/job_status.h"
#include "core/report/report.h"
#include "server/store/run_folder.h"

namespace eligo::cli {
namespace {

constexpr size_t kMostRowsPrinted = 20;

}  // namespace

Outcome::Outcome(const Grid& grid, const Board& board) : grid_(grid), board_(board) {
  for (size_t index = 0; index < grid.runs(); ++index) {
    ReportedRun& run = runs_.emplace_back(ReadRun(board.PathOf(index)).value_or(ReportedRun()));
    run.label = grid.FolderOf(index);
    run.spec = grid.JobOf(index).spec;
    run.curve.points = ThinCurve(run.curve.points, PointsOfEachCurve(grid.runs()));
    run.status = board.StatusOf(index);
    run.varied = grid.SettingsOf(grid.CellOf(index));
  }
  ranking_ = RankRuns(runs_);
}

bool Outcome::complete() const {
  return std::ranges::all_of(runs_,
                             [](const ReportedRun& run) { return IsFinal(run.status->state()); });
}

absl::Status Outcome::Write() const {
  ELIGO_RETURN_IF_ERROR(
      WriteFileAtomically(board_.path() / run_files::kReport, RenderReport(runs_)));
  const std::filesystem::path best = board_.path() / run_files::kBestJob;
  if (complete() && has_winner()) {
    return WriteFileAtomically(best, BestJob(),
                               ReadersOf(runs_[ranking_.front().runs.front()].spec));
  }
  std::error_code ignored;
  std::filesystem::remove(best, ignored);  // It was of other runs than the report.
  return absl::OkStatus();
}

std::string Outcome::BestJob() const {
  const size_t first = ranking_.front().runs.front();
  return FormatRunJob(runs_[first].spec, grid_.FolderOf(first));
}

Json Outcome::AsJson() const {
  Json results = Json::array();
  for (const Combination& combination : ranking_) {
    Json result = {{"settings", Json::object()}, {"score", nullptr}, {"interval", nullptr}};
    const Grid::Cell& cell = grid_.CellOf(combination.runs.front());
    for (size_t i = 0; const Variation& variation : grid_.variations) {
      result["settings"][variation.field] = Json::parse(variation.values[cell.values[i++]].json);
    }
    if (const std::optional<SeedScore>& score = combination.score) {
      result["score"] = score->value;
      result["interval"] = {score->low, score->high};
    }
    const std::optional<double>& steps = combination.steps_to_target;
    result["steps_to_target"] = steps ? Json(*steps) : Json();
    for (const size_t run : combination.runs) {
      const std::optional<double> score = ScoreOfRun(runs_[run]);
      const v1::Job status = board_.StatusOf(run);
      result["runs"].push_back(board_.PathOf(run).string());
      result["scores"].push_back(score ? Json(*score) : Json());
      result["errors"].push_back(status.has_error() ? Json(status.error()) : Json());
    }
    results.push_back(std::move(result));
  }
  return {{"results", results}, {"sweep_dir", board_.path().string()}, {"complete", complete()}};
}

void Outcome::PrintBest() const {
  std::vector<std::vector<std::string>> rows = {{"SCORE", "95% INTERVAL"}};
  const bool by_steps = ranking_.front().steps_to_target.has_value();
  if (by_steps) rows.front().emplace_back("STEPS TO TARGET");
  for (const Variation& variation : grid_.variations) rows.front().push_back(variation.field);
  for (const Combination& combination : ranking_ | std::views::take(kMostRowsPrinted)) {
    std::vector<std::string>& row = rows.emplace_back();
    if (const std::optional<SeedScore>& score = combination.score) {
      row = {FormatScore(score->value),
             grid_.seeds > 1
                 ? absl::StrCat(FormatScore(score->low), " to ", FormatScore(score->high))
                 : "-"};
    } else {
      row = {"-", absl::StrCat(combination.unscored_runs, " of ", grid_.seeds, " without a score")};
    }
    if (const std::optional<double>& steps = combination.steps_to_target; by_steps) {
      row.push_back(steps ? FormatCount(std::llround(*steps)) : "-");
    }
    for (const Setting& setting : runs_[combination.runs.front()].varied) {
      row.push_back(absl::StrReplaceAll(setting.value, {{"\n", " "}}));
    }
  }
  PrintTable(rows);
  if (ranking_.size() > kMostRowsPrinted)
    Say(absl::StrCat("and ", ranking_.size() - kMostRowsPrinted, " more"));
}

}  // namespace eligo::cli
