#include "cli/narrator.h"

#include <csignal>
#include <nlohmann/json.hpp>

#include "absl/time/clock.h"
#include "cli/commands.h"
#include "cli/output.h"

namespace eligo::cli {

Narrator::Narrator(bool events) : events_(events) {
  if (events_) std::signal(SIGPIPE, SIG_IGN);  // So that the run can still be saved.
}

bool Narrator::unheard() const { return events_ && NobodyReads(); }

int Narrator::Refuse(const absl::Status& status) const {
  if (!events_) return cli::Refuse(status);
  PrintJson({{"event", "refusal"},
             {"text", status.message()},
             {"code", absl::StatusCodeToString(status.code())}});
  return kBadInput;
}

void Narrator::Start(const std::filesystem::path& folder, const v1::Job& job,
                     std::string_view words) {
  if (!events_) return Note(words);
  PrintJson({{"event", "start"},
             {"run_dir", folder.string()},
             {"name", job.name()},
             {"steps", job.steps()},
             {"stop_steps", job.stop_steps()}});
}

void Narrator::Note(std::string_view text) {
  events_ ? PrintJson({{"event", "notice"}, {"text", text}}) : display_.Note(text);
}

void Narrator::Tell(const v1::JobEvent& event) {
  if (!events_) return display_.Note(DescribeNews(event));
  Json value = EventToJson(event);
  value.erase("sequence");
  PrintJson(value);
}

void Narrator::Show(const v1::Job& job) {
  if (!events_) display_.Show(job);
}

void Narrator::Show(double done, size_t finished_runs, size_t runs, std::string_view words) {
  if (!events_) {
    if (display_.due()) display_.Show(done, std::string(words));
  } else if (done == 1 || absl::Now() >= next_event_) {
    next_event_ = absl::Now() + absl::Milliseconds(100);
    PrintJson(
        {{"event", "progress"}, {"done", done}, {"finished_runs", finished_runs}, {"runs", runs}});
  }
}

void Narrator::End(const v1::Job& job) {
  if (!events_) return display_.Clear();
  v1::JobEvent event;
  *event.mutable_status() = job;
  Tell(event);
}

}  // namespace eligo::cli
