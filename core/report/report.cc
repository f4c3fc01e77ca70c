#include "core/report/report.h"

#include <algorithm>
#include <cmath>
#include <format>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/run_files.h"
#include "core/job/job_file.h"
#include "core/protocol/job_status.h"
#include "core/protocol/protocol.h"

namespace eligo {

// page.html with its style and scripts, which the build defines.
extern const char kReportPage[];

namespace {

constexpr size_t kPointsInAll = 12'000;
constexpr size_t kFewestPoints = 60;
constexpr size_t kMostPoints = 400;

using Members = std::vector<std::pair<std::string_view, std::string>>;

// A JSON string that cannot end the script element that it stands in.
std::string Text(std::string_view text) {
  std::string json = "\"";
  for (const char c : Printable(text, 2 * kMaxJobBytes)) {
    if (absl::ascii_iscntrl(c) || absl::StrContains("\"\\<>&", c)) {
      absl::StrAppendFormat(&json, "\\u%04x", c);
    } else {
      json += c;
    }
  }
  return json + '"';
}

std::string Number(double value, int digits = 15) {
  return std::isfinite(value) ? std::format("{:.{}g}", value, digits) : "null";
}

std::string Flag(bool value) { return value ? "true" : "false"; }

template <typename Items, typename Format>
std::string List(const Items& items, Format format) {
  const auto append = [&](std::string* out, const auto& item) { *out += format(item); };
  return absl::StrCat("[", absl::StrJoin(items, ",", append), "]");
}

std::string Object(const Members& members) {
  const auto append = [](std::string* out, const auto& member) {
    absl::StrAppend(out, Text(member.first), ":", member.second);
  };
  return absl::StrCat("{", absl::StrJoin(members, ",", append), "}");
}

template <typename Format>
std::string ByColumn(const LearningCurve& curve, Format format) {
  Members members;
  for (size_t i = 0; i < curve.columns.size(); ++i) {
    members.emplace_back(curve.columns[i], format(i));
  }
  return Object(members);
}

std::string StatusJson(const v1::Job& job) {
  return Object({{"state", Text(StateName(job.state()))},
                 {"error", Text(job.error())},
                 {"backend", Text(job.backend())},
                 {"workers", Number(job.workers())},
                 {"threads", Number(job.slots())},
                 {"recoveries", Number(job.recoveries())},
                 {"bit_exact", Flag(job.bit_exact())},
                 {"inexact_reason", Text(job.inexact_reason())},
                 {"parameters_sha256", Text(job.parameters_sha256())}});
}

bool ReachedTarget(const ReportedRun& run) {
  if (run.status) return run.status->reached_target();
  if (run.curve.points.empty()) return false;
  const v1::StopSpec& stop = run.spec.stop();
  const CurvePoint& last = run.curve.points.back();
  return (stop.has_mean_return() && last.episodes() >= kEpisodeWindow &&
          last.mean_return() >= stop.mean_return()) ||
         (stop.has_evaluation_return() && run.curve.columns.back() == kEvaluationColumn &&
          last.back() >= stop.evaluation_return());
}

std::string RunJson(const ReportedRun& run, size_t points) {
  const std::vector<CurvePoint> thin = ThinCurve(run.curve.points, points);
  const auto column = [&](size_t i) {
    return List(thin, [&](const CurvePoint& point) { return Number(point[i], i == 0 ? 10 : 6); });
  };
  const auto last = [&](size_t i) { return thin.empty() ? "null" : Number(thin.back()[i]); };
  const auto setting = [](const Setting& row) {
    return absl::StrCat("[", Text(row.path), ",", Text(row.value), "]");
  };
  const v1::StopSpec& stop = run.spec.stop();
  return Object({{"label", Text(run.label)},
                 {"name", Text(run.spec.name())},
                 {"target", stop.has_mean_return() ? Number(stop.mean_return()) : "null"},
                 {"reached", Flag(ReachedTarget(run))},
                 {"status", run.status ? StatusJson(*run.status) : "null"},
                 {"settings", List(ListSettings(run.spec), setting)},
                 {"last", ByColumn(run.curve, last)},
                 {"curves", ByColumn(run.curve, column)}});
}

std::string Title(std::span<const ReportedRun> runs) {
  const std::string_view name = runs.front().spec.name();
  const bool same = std::ranges::all_of(runs, [&](auto& run) { return run.spec.name() == name; });
  std::string count = Plural(std::ssize(runs), "run");
  if (!same) return count;
  return runs.size() == 1 ? std::string(name) : absl::StrCat(name, ", ", count);
}

}  // namespace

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

std::string RenderReport(std::span<const ReportedRun> runs) {
  const size_t points = std::clamp(kPointsInAll / runs.size(), kFewestPoints, kMostPoints);
  const std::string title =
      absl::StrReplaceAll(Printable(Title(runs)), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
  // One pass, so what a replacement holds is never replaced in turn.
  return absl::StrReplaceAll(
      kReportPage,
      {{"{{title}}", title},
       {"{{runs}}", List(runs, [&](const ReportedRun& run) { return RunJson(run, points); })}});
}

}  // namespace eligo
