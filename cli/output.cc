#include "cli/output.h"

#include <fcntl.h>
#include <google/protobuf/util/json_util.h>
#include <unistd.h>

#include <cstdio>
#include <format>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "cli/commands.h"
#include "core/base/text.h"
#include "core/job/metrics.h"
#include "core/protocol/job_status.h"

namespace eligo::cli {
namespace {

std::FILE* results = stdout;
int results_error = 0;  // Of the first write that failed.

bool Write(std::FILE* stream, std::string_view text) {
  return std::fwrite(text.data(), 1, text.size(), stream) == text.size() &&
         std::fflush(stream) == 0;
}

size_t Columns(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

void KeepOutputForResults() {
  std::FILE* kept = fdopen(fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "w");
  if (kept == nullptr) return;  // It was closed.
  results = kept;
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

void Print(std::string_view text) {
  if (!Write(results, text) && results_error == 0) results_error = errno;
}

bool NobodyReads() { return results_error != 0; }

int CheckOutput(int exit_status) {
  if (results_error == 0) return exit_status;
  return Refuse(absl::ErrnoToStatus(results_error, "cannot write the output"),
                exit_status == kDone ? kBadInput : exit_status);
}

void ExplainLastShortage() {
  static const std::terminate_handler kOther = std::set_terminate([] {
    try {
      if (std::current_exception()) throw;
    } catch (const std::bad_alloc&) {
      Write(stderr, "eligo: out of memory\n");
      _exit(kJobFailed);
    } catch (const std::system_error& error) {
      if (error.code() == std::errc::resource_unavailable_try_again) {
        Write(stderr, "eligo: cannot start a thread, for lack of memory or a limit on processes\n");
        _exit(kJobFailed);
      }
    } catch (...) {  // NOLINT(bugprone-empty-catch): a bug, which the other handler shows.
    }
    kOther();
  });
}

void PrintJson(const Json& value) {
  // In ASCII, since JSON's own escapes leave out some control characters.
  Print(value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n");
}

void PrintTable(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], Columns(row[i]));
  }
  std::string text;
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      absl::StrAppend(&text, Printable(row[i]), std::string(widths[i] - Columns(row[i]) + 2, ' '));
    }
    text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
  }
  Print(text);
}

void Say(std::string_view text) { Write(stderr, Printable(text) + "\n"); }

void Log(std::string_view text) {
  Say(absl::StrCat(absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ ", absl::Now(), absl::UTCTimeZone()),
                   text));
}

int Refuse(const absl::Status& status, int exit_status) {
  Say(absl::StrCat("eligo: ", status.message()));
  return exit_status;
}

Json ToJson(const google::protobuf::Message& message, bool with_zeros) {
  std::string text;
  const google::protobuf::util::JsonPrintOptions options{
      .always_print_fields_with_no_presence = with_zeros,
      .preserve_proto_field_names = true,
      .unquote_int64_if_possible = true};
  return google::protobuf::util::MessageToJsonString(message, &text, options).ok()
             ? Json::parse(text)
             : Json();
}

Json JobToJson(const v1::Job& job) {
  Json value = ToJson(job);
  value["state"] = StateName(job.state());
  for (const char* key : {"mean_return", "evaluation_return", "best_evaluation_return"}) {
    if (!value.contains(key)) value[key] = nullptr;
  }
  return value;
}

Json EventToJson(const v1::JobEvent& event) {
  Json value = {{"sequence", event.sequence()}};
  const auto add = [&](const char* kind, const Json& fields) {
    value["event"] = kind;
    value.update(fields);
  };
  if (event.has_status()) add("status", JobToJson(event.status()));
  if (event.has_progress()) add("progress", ToJson(event.progress()));
  if (event.has_recovery()) add("recovery", ToJson(event.recovery()));
  if (event.has_evaluation()) add("evaluation", ToJson(event.evaluation()));
  if (event.has_notice()) add("notice", {{"text", event.notice()}});
  return value;
}

void PrintJob(const v1::Job& job, bool json) {
  if (json) return PrintJson(JobToJson(job));
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](std::string label, const std::string& value, bool shown = true) {
    if (shown && !value.empty()) rows.push_back({std::move(label), value});
  };
  add("job", job.job_id().empty() ? job.name() : absl::StrCat(job.name(), " (", job.job_id(), ")"));
  add("state",
      absl::StrCat(StateName(job.state()), job.reached_target() ? ", reached its target" : ""));
  add("owner", job.owner());
  add("priority", absl::StrCat(job.priority()), job.priority() != 0);
  add("tags", absl::StrJoin(job.tags(), ", "));
  add("waiting", job.waiting_reason());
  add("error", job.error());
  add("warning", job.warning());
  add("trained", absl::StrCat(Plural(job.steps(), "step"), ", ", Plural(job.updates(), "update"),
                              ", ", Plural(job.episodes(), "episode")));
  add("stage", absl::StrCat(job.stage(), " of ", job.stages()), job.stages() > 0);
  add("mean return", FormatScore(job.mean_return()), job.has_mean_return());
  add("evaluation",
      absl::StrCat(FormatScore(job.evaluation_return()), ", at best ",
                   FormatScore(job.best_evaluation_return()), "; evaluations took ",
                   Plural(job.evaluation_steps(), "step")),
      job.has_evaluation_return());
  std::ranges::copy(MetricRows(job.metrics()), std::back_inserter(rows));
  add("time",
      std::format("{:.2f} s, {} steps/s", job.train_seconds(), FormatCount(job.steps_per_second())),
      job.steps() > 0);
  add("runs on",
      absl::StrCat(job.backend(), ", ", Plural(job.slots(), "thread"), " of ",
                   Plural(job.workers(), "worker"),
                   job.nccl_workers() > 0
                       ? absl::StrCat(", ", job.nccl_workers(), " of them over NCCL")
                       : ""),
      job.workers() > 0);
  add("dropped", Plural(job.dropped_gradients(), "stale gradient"), job.dropped_gradients() > 0);
  add("recoveries", absl::StrCat(job.recoveries()), job.recoveries() > 0);
  add("bit-exact", job.bit_exact() ? "yes" : absl::StrCat("no: ", job.inexact_reason()));
  add("parameters",
      absl::StrCat("SHA-256 ", job.parameters_sha256(), " at update ", job.checkpoint_update()),
      !job.parameters_sha256().empty());
  PrintTable(rows);
}

std::string DescribeProgress(const v1::Job& job) {
  return absl::StrCat(
      FormatCount(job.steps()), " of ", Plural(job.stop_steps(), "step"),
      job.stages() > 0 ? absl::StrCat(", stage ", job.stage(), " of ", job.stages()) : "",
      job.has_mean_return() ? ", mean return " + FormatScore(job.mean_return()) : "", ", ",
      FormatCount(job.steps_per_second()), " steps/s");
}

std::string DescribeScore(const v1::Evaluation& score) {
  const std::string games =
      score.has_wins()
          ? absl::StrCat("; ", FormatCount(score.wins()), " won, ", FormatCount(score.draws()),
                         " drawn, ", FormatCount(score.losses()), " lost")
          : "";
  return absl::StrCat(
      "mean return ", FormatScore(score.mean_return()), " ± ", FormatScore(score.std_return()),
      " over ", Plural(score.episodes(), "episode"), ", from ", FormatScore(score.min_return()),
      " to ", FormatScore(score.max_return()),
      score.cut_episodes() > 0 ? absl::StrCat("; ", score.cut_episodes(), " cut off") : "", games);
}

std::vector<std::vector<std::string>> MetricRows(
    const google::protobuf::Map<std::string, double>& metrics) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [key, mean] : metrics) {
    rows.push_back({absl::StrCat(kMetricPrefix, key), FormatScore(mean)});
  }
  std::ranges::sort(rows);
  return rows;
}

std::string DescribeNews(const v1::JobEvent& event) {
  if (event.has_evaluation()) {
    return absl::StrCat("evaluation at step ", FormatCount(event.evaluation().steps()), ": ",
                        DescribeScore(event.evaluation()));
  }
  if (!event.has_recovery()) return event.notice();
  return absl::StrCat("back at the checkpoint of update ", event.recovery().updates(), ": ",
                      event.recovery().reason());
}

int ExitStatusOf(const v1::Job& job) {
  return job.state() == v1::JOB_STATE_SUCCEEDED ? kDone : kJobFailed;
}

}  // namespace eligo::cli
