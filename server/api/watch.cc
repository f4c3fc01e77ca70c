// A job's history, as it grows.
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

}  // namespace eligo
