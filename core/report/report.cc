#include "core/report/report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <format>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "core/base/text.h"
#include "core/job/job_file.h"
#include "core/job/secrets.h"
#include "core/protocol/job_status.h"
#include "core/report/ranking.h"

namespace eligo {

// page.html with its style and scripts, which the build defines.
extern const char kReportPage[];

namespace {

constexpr size_t kPointsInAll = 12'000;
constexpr size_t kFewestPoints = 60;
constexpr size_t kMostPoints = 400;
constexpr size_t kMostCurves = 400;  // Those of the best runs.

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

std::vector<Setting> PublicSettings(v1::JobSpec spec) {
  LeaveOutSecrets(spec);
  return ListSettings(spec);
}

// For text that may quote the job's options, such as an error.
std::string WithoutSecretsOf(v1::JobSpec spec, std::string_view text) {
  const std::vector<Secret> secrets = LeaveOutSecrets(spec);
  std::vector<std::pair<std::string_view, std::string_view>> replacements;
  replacements.reserve(secrets.size());
  for (const Secret& secret : secrets) replacements.emplace_back(secret.value, kSecretLeftOut);
  return absl::StrReplaceAll(text, replacements);
}

std::string StatusJson(const v1::Job& job, const v1::JobSpec& spec) {
  return Object({{"state", Text(StateName(job.state()))},
                 {"error", Text(WithoutSecretsOf(spec, job.error()))},
                 {"backend", Text(job.backend())},
                 {"workers", Number(job.workers())},
                 {"threads", Number(job.slots())},
                 {"recoveries", Number(job.recoveries())},
                 {"bit_exact", Flag(job.bit_exact())},
                 {"inexact_reason", Text(WithoutSecretsOf(spec, job.inexact_reason()))},
                 {"parameters_sha256", Text(job.parameters_sha256())}});
}

std::string SettingJson(const Setting& setting) {
  return absl::StrCat("[", Text(setting.path), ",", Text(setting.value), "]");
}

bool Has(std::span<const Setting> settings, const Setting& wanted) {
  return std::ranges::any_of(settings, [&](const Setting& each) {
    return each.path == wanted.path && each.value == wanted.value;
  });
}

// With no points, it has only where the run ended.
std::string RunJson(const ReportedRun& run, size_t points) {
  const std::vector<CurvePoint>& all = run.curve.points;
  const std::vector<CurvePoint> thin =
      points > 0 ? ThinCurve(all, points) : std::vector<CurvePoint>();
  const auto column = [&](size_t i) {
    return List(thin, [&](const CurvePoint& point) { return Number(point[i], i == 0 ? 10 : 6); });
  };
  const auto last = [&](size_t i) { return all.empty() ? "null" : Number(all.back()[i]); };
  const v1::StopSpec& stop = run.spec.stop();
  return Object({{"label", Text(WithoutSecretsOf(run.spec, run.label))},
                 {"seed", Text(absl::StrCat(run.spec.seed()))},
                 {"score", Number(ScoreOfRun(run).value_or(NAN))},
                 {"target", stop.has_mean_return() ? Number(stop.mean_return()) : "null"},
                 {"reached", Flag(ReachedTarget(run))},
                 {"status", run.status ? StatusJson(*run.status, run.spec) : "null"},
                 {"last", ByColumn(run.curve, last)},
                 {"curves", points > 0 ? ByColumn(run.curve, column) : "null"}});
}

std::string Title(std::span<const ReportedRun> runs) {
  const std::string_view name = runs.front().spec.name();
  const bool same = std::ranges::all_of(runs, [&](auto& run) { return run.spec.name() == name; });
  std::string count = Plural(std::ssize(runs), "run");
  if (!same) return count;
  return runs.size() == 1 ? std::string(name) : absl::StrCat(name, ", ", count);
}

}  // namespace

size_t PointsOfEachCurve(size_t runs) {
  return std::clamp(kPointsInAll / runs, kFewestPoints, kMostPoints);
}

std::string RenderReport(std::span<const ReportedRun> runs) {
  const std::vector<Combination> ranking = RankRuns(runs);
  std::vector<Setting> common = PublicSettings(runs.front().spec);
  for (const Combination& combination : ranking) {
    const std::vector<Setting> own = PublicSettings(runs[combination.runs.back()].spec);
    std::erase_if(common, [&](const Setting& each) { return !Has(own, each); });
  }
  size_t shown = 0;
  const auto combination_json = [&](const Combination& combination) {
    const auto run_json = [&](size_t run) {
      return RunJson(runs[run], shown++ < kMostCurves ? PointsOfEachCurve(runs.size()) : 0);
    };
    const ReportedRun& first = runs[combination.runs.front()];
    std::vector<Setting> own = PublicSettings(first.spec);
    std::erase_if(own, [&](const Setting& each) { return Has(common, each); });
    std::vector<Setting> varied = first.varied;
    for (Setting& each : varied) each.value = WithoutSecretsOf(first.spec, each.value);
    const SeedScore score = combination.score.value_or(SeedScore{NAN, NAN, NAN});
    return Object({{"name", Text(first.spec.name())},
                   {"settings", List(own, SettingJson)},
                   {"varied", List(varied, SettingJson)},
                   {"evaluated", Flag(first.spec.has_evaluation())},
                   {"score", Number(score.value)},
                   {"interval", List(std::array{score.low, score.high},
                                     [](double end) { return Number(end); })},
                   {"steps_to_target", Number(combination.steps_to_target.value_or(NAN))},
                   {"runs", List(combination.runs, run_json)}});
  };
  const std::string data =
      Object({{"common", List(common, SettingJson)}, {"groups", List(ranking, combination_json)}});
  const std::string title =
      absl::StrReplaceAll(Printable(Title(runs)), {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}});
  // One pass, so what a replacement holds is never replaced in turn.
  return absl::StrReplaceAll(kReportPage, {{"{{title}}", title}, {"{{runs}}", data}});
}

}  // namespace eligo
