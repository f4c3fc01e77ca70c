// A job's history and its logs, as they grow.
#include "absl/time/clock.h"
#include "core/base/status_macros.h"
#include "core/protocol/job_status.h"
#include "server/api/job_api.h"

namespace eligo {

absl::Status JobApi::Watch(const v1::WatchJobRequest& request, const Wanted& wanted,
                           const std::function<bool(const v1::WatchJobResponse&)>& write) const {
  const Database& database = state_.database();
  v1::WatchJobResponse response;
  response.mutable_event()->set_sequence(request.after_sequence());
  for (uint64_t version = 0; wanted();) {
    // Read first: a job's last events are stored together with its final state.
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, database.Job(request.job_id()));
    ELIGO_ASSIGN_OR_RETURN(auto events, database.Events(job.job_id(), response.event().sequence()));
    for (v1::JobEvent& event : events) {
      *response.mutable_event() = std::move(event);
      if (!write(response)) return CallerGone();
    }
    if (!events.empty()) continue;
    if (IsFinal(job.state()) || request.history_only()) return absl::OkStatus();
    host_.AwaitRecord(version, kPoll);
  }
  return CallerGone();
}

absl::Status JobApi::ReadLogs(const v1::ReadLogsRequest& request, const Wanted& wanted,
                              const std::function<bool(const v1::ReadLogsResponse&)>& write) const {
  if (request.offset() < 0) return absl::InvalidArgumentError("offset is negative");
  v1::ReadLogsResponse response;
  for (response.set_next_offset(request.offset()); wanted(); absl::SleepFor(kPoll)) {
    // Read first: a worker sends what was printed ahead of the answer that ends the job.
    ELIGO_ASSIGN_OR_RETURN(const v1::Job job, state_.database().Job(request.job_id()));
    ELIGO_ASSIGN_OR_RETURN(JobLog::Piece piece, state_.ReadLog(job, response.next_offset()));
    response.set_text(std::move(piece.text));
    response.set_next_offset(piece.end);
    if (!response.text().empty() && !write(response)) break;
    if (IsFinal(job.state()) || !request.follow()) return absl::OkStatus();
  }
  return CallerGone();
}

}  // namespace eligo
