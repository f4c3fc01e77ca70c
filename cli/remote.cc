// The commands that are a client of a coordinator.
#include <format>
#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/credentials.h"
#include "cli/job_input.h"
#include "cli/output.h"
#include "cli/progress_display.h"
#include "cli/service_commands.h"
#include "cli/submission.h"
#include "core/base/status_macros.h"
#include "core/protocol/job_status.h"
#include "eligo/client.h"

namespace eligo::cli {
namespace {

// Keeps a job's status up to date from its events.
void Follow(const v1::JobEvent& event, v1::Job& job) {
  if (event.has_status()) job = event.status();
  if (!event.has_progress()) return;
  const v1::Progress& point = event.progress();
  job.set_steps(point.steps());
  job.set_steps_per_second(point.seconds() > 0 ? point.steps() / point.seconds() : 0);
  if (point.has_mean_return()) job.set_mean_return(point.mean_return());
}

// Each returns the exit status, or what kept it from its work.
class Commands {
 public:
  using Result = absl::StatusOr<int>;

  Commands(Client client, const ClientArguments& arguments, bool json)
      : client_(std::move(client)), arguments_(arguments), json_(json) {}

  Result Run(ClientCommand command) const {
    const std::string& id = arguments_.job_id;
    switch (command) {
      case ClientCommand::kSubmit:
        return Submit();
      case ClientCommand::kJobs:
        return Jobs();
      case ClientCommand::kWorkers:
        return Workers();
      case ClientCommand::kStatus:
        return Show(client_.Get(id));
      case ClientCommand::kWatch:
        return Watch();
      case ClientCommand::kWait:
        return Wait(id);
      case ClientCommand::kPause:
        return Show(client_.Pause(id));
      case ClientCommand::kResume:
        return Show(client_.Resume(id));
      case ClientCommand::kCancel:
        return id.empty() ? ChangeAll(/*cancel=*/true) : Show(client_.Cancel(id));
      case ClientCommand::kDelete: {
        if (id.empty()) return ChangeAll(/*cancel=*/false);
        ELIGO_ASSIGN_OR_RETURN(const Json deleted, Delete(id));
        return Confirm(deleted, absl::StrCat("deleted job ", id));
      }
      case ClientCommand::kLogs:
        return Logs();
      case ClientCommand::kDownload:
        ELIGO_RETURN_IF_ERROR(client_.Download(id, arguments_.out));
        return Confirm({{"job_id", id}, {"run_dir", arguments_.out}},
                       absl::StrCat("the run is in ", arguments_.out));
    }
    return kBadInput;
  }

 private:
  Result Show(const absl::StatusOr<v1::Job>& job) const {
    ELIGO_RETURN_IF_ERROR(job.status());
    PrintJob(*job, json_);
    return kDone;
  }

  Result Confirm(const Json& value, std::string_view text) const {
    json_ ? PrintJson(value) : Say(text);
    return kDone;
  }

  Result Submit() const {
    ELIGO_ASSIGN_OR_RETURN(const JobInput input, ReadJob(arguments_.job));
    for (const std::string& warning : Warnings(input.spec, {}, 1))
      Say(absl::StrCat("note: ", warning));
    const SubmitOptions options = {Printable(arguments_.request_id), arguments_.priority,
                                   arguments_.tags};
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, SubmitJob(client_, input, options));
    if (job.owner().empty() && (options.priority != 0 || !options.tags.empty())) {
      Say("note: the coordinator is too old for priorities and tags, so the job has none");
    }
    if (!json_) {
      Print(job.job_id() + "\n");
    } else if (arguments_.wait) {
      Say(absl::StrCat("submitted job ", job.job_id()));
    } else {
      PrintJson(JobToJson(job));
    }
    return arguments_.wait ? Wait(job.job_id()) : kDone;
  }

  Result Logs() const {
    std::string all;
    const auto show = [&](std::string_view text) {
      if (!json_) return Print(Printable(text, SIZE_MAX));
      if (arguments_.follow) return PrintJson({{"text", text}});
      all += text;
    };
    ELIGO_RETURN_IF_ERROR(client_.ReadLogs(arguments_.job_id, show, arguments_.follow));
    if (json_ && !arguments_.follow) PrintJson({{"text", all}});
    return kDone;
  }

  JobFilter Filter() const {
    JobFilter filter = {.tags = arguments_.tags, .owner = arguments_.owner};
    for (const std::string& word : arguments_.states) {
      v1::JobState_Parse("JOB_STATE_" + absl::AsciiStrToUpper(word), &filter.states.emplace_back());
    }
    return filter;
  }

  // Cancels the jobs that pass the filter and are not over, or deletes those that are. Newest
  // first, so that none starts in the place of another.
  Result ChangeAll(bool cancel) const {
    if (arguments_.tags.empty() && arguments_.states.empty() && arguments_.owner.empty()) {
      return absl::InvalidArgumentError("name a job's ID, or several by --tag, --state or --owner");
    }
    ELIGO_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs, client_.Find(Filter()));
    Json changed = Json::array();
    int64_t denied = 0;
    int64_t unfinished = 0;
    for (const v1::Job& job : jobs) {
      if (IsFinal(job.state()) == cancel) {
        unfinished += cancel ? 0 : 1;
        continue;
      }
      const absl::StatusOr<Json> done = cancel ? Cancel(job.job_id()) : Delete(job.job_id());
      if (done.ok()) {
        changed.push_back(*done);
      } else if (absl::IsPermissionDenied(done.status()) && arguments_.owner.empty()) {
        ++denied;
      } else if (!absl::IsNotFound(done.status()) &&
                 !(cancel &&
                   absl::IsFailedPrecondition(done.status()))) {  // It has ended meanwhile.
        return done.status();
      }
    }
    if (denied > 0) Say(absl::StrCat("left alone, as other users': ", Plural(denied, "job")));
    if (unfinished > 0) Say(absl::StrCat("left alone, as not over: ", Plural(unfinished, "job")));
    return Confirm(changed, absl::StrCat(cancel ? "cancelled " : "deleted ",
                                         Plural(std::ssize(changed), "job")));
  }

  absl::StatusOr<Json> Cancel(const std::string& job_id) const {
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, client_.Cancel(job_id));
    return JobToJson(job);
  }

  absl::StatusOr<Json> Delete(const std::string& job_id) const {
    ELIGO_RETURN_IF_ERROR(client_.Delete(job_id));
    return Json({{"job_id", job_id}, {"deleted", true}});
  }

  // Says why, if the job waits for more than its start.
  void ExplainWaiting(const std::string& job_id, ProgressDisplay& display) const {
    const absl::StatusOr<v1::Job> job = client_.Get(job_id);
    if (!job.ok()) return;
    if (job->state() == v1::JOB_STATE_PAUSED) display.Note("the job is paused");
    if (job->has_waiting_reason() && job->waiting_reason() != kStartingReason) {
      display.Note(absl::StrCat("waiting: ", job->waiting_reason()));
    }
  }

  Result Wait(const std::string& job_id) const {
    ProgressDisplay display;
    v1::Job shown;
    const auto show = [&](const v1::JobEvent& event) {
      Follow(event, shown);
      display.Note(DescribeNews(event));
      if (event.has_progress()) return display.Show(shown);
      if (!IsFinal(shown.state())) ExplainWaiting(job_id, display);
    };
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, client_.Wait(job_id, show));
    display.Clear();
    PrintJob(job, json_);
    if (job.has_error()) Say(absl::StrCat("eligo: the job failed: ", job.error()));
    return ExitStatusOf(job);
  }

  Result Watch() const {
    ELIGO_ASSIGN_OR_RETURN(v1::Job shown, client_.Get(arguments_.job_id));
    if (shown.has_waiting_reason()) Say(absl::StrCat("waiting: ", shown.waiting_reason()));
    const auto show = [&](const v1::JobEvent& event) {
      Follow(event, shown);
      if (json_) return PrintJson(EventToJson(event));
      const std::string error = shown.has_error() ? absl::StrCat(": ", shown.error()) : "";
      Print(Printable(event.has_status()     ? StateName(shown.state()) + error
                      : event.has_progress() ? DescribeProgress(shown)
                                             : DescribeNews(event)) +
            "\n");
    };
    ELIGO_RETURN_IF_ERROR(client_.Watch(arguments_.job_id, show, arguments_.after));
    return ExitStatusOf(shown);
  }

  Result Jobs() const {
    ELIGO_ASSIGN_OR_RETURN(const std::vector<v1::Job> jobs,
                           client_.Find(Filter(), arguments_.limit));
    Json list = Json::array();
    std::vector<std::vector<std::string>> rows = {
        {"ID", "NAME", "STATE", "STEPS", "RETURN", "OWNER", "PRIORITY", "TAGS", "NOTE"}};
    for (const v1::Job& job : jobs) {
      if (json_) list.push_back(JobToJson(job));
      const std::string note = job.has_error() ? job.error() : job.waiting_reason() + job.warning();
      rows.push_back({job.job_id(), job.name(), StateName(job.state()), FormatCount(job.steps()),
                      job.has_mean_return() ? std::format("{:.1f}", job.mean_return()) : "",
                      job.owner(), absl::StrCat(job.priority()), absl::StrJoin(job.tags(), ","),
                      note.substr(0, note.find('\n'))});
    }
    json_ ? PrintJson(list) : PrintTable(rows);
    return kDone;
  }

  Result Workers() const {
    ELIGO_ASSIGN_OR_RETURN(const std::vector<v1::Worker> workers, client_.Workers());
    Json list = Json::array();
    std::vector<std::vector<std::string>> rows = {
        {"NAME", "SLOTS", "MEMORY", "DEVICE", "BUILD", "APPLIED", "DROPPED", "JOBS"}};
    for (const v1::Worker& worker : workers) {
      list.push_back(ToJson(worker));
      const v1::Platform& platform = worker.platform();
      rows.push_back(
          {worker.name(),
           worker.draining() ? "leaving" : absl::StrCat(worker.busy_slots(), "/", worker.slots()),
           FormatBytes(worker.memory_bytes()),
           absl::StrCat(platform.device(), " ", platform.instruction_set()), platform.build(),
           FormatCount(worker.applied_gradients()), FormatCount(worker.dropped_gradients()),
           absl::StrJoin(worker.job_ids(), " ")});
    }
    json_ ? PrintJson(list) : PrintTable(rows);
    return kDone;
  }

  const Client client_;
  const ClientArguments& arguments_;
  const bool json_;
};

}  // namespace

int RunClient(ClientCommand command, const ClientArguments& arguments, bool json) {
  const absl::StatusOr<Endpoint> endpoint = ReadEndpoint(arguments.connect);
  if (!endpoint.ok()) return Refuse(endpoint.status());
  const Commands::Result result = Commands(Client(*endpoint), arguments, json).Run(command);
  if (result.ok()) return *result;
  return Refuse(result.status(), IsUnreachable(result.status()) ? kUnreachable : kBadInput);
}

}  // namespace eligo::cli
