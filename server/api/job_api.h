#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "eligo/v1/job_service.pb.h"
#include "server/access/users.h"
#include "server/coordinator/host.h"
#include "server/store/state_folder.h"

namespace eligo {

inline absl::Status CallerGone() { return absl::CancelledError("the call was cancelled"); }

// What clients can ask for (proto/eligo/v1/job_service.proto), without gRPC. Thread-safe.
// Who may ask for what about a job is for its caller to check.
//
// A change goes to the disk first and to the coordinator second, so whatever was acknowledged is
// there after a crash, and whatever could not be stored has not happened.
class JobApi {
 public:
  // Whether the caller still waits.
  using Wanted = std::function<bool()>;

  static constexpr size_t kMaxUnfinishedJobs = 10'000;  // Of one owner.

  JobApi(StateFolder& state, Host& host) : state_(state), host_(host) {}

  // Hands the stored jobs to the coordinator. Comes first, once.
  absl::Status Reopen();

  absl::StatusOr<v1::Job> Submit(const v1::SubmitJobRequest& request, const User& caller);
  absl::StatusOr<v1::Job> Get(const std::string& job_id) const;
  absl::StatusOr<v1::JobSpec> Spec(const std::string& job_id) const;
  absl::StatusOr<v1::ListJobsResponse> List(const v1::ListJobsRequest& request) const;
  // Waits a while for the desired state to come true.
  absl::StatusOr<v1::Job> SetDesiredState(const std::string& job_id, DesiredState desired,
                                          const Wanted& wanted);
  absl::Status Delete(const std::string& job_id) { return state_.Delete(job_id); }
  absl::StatusOr<std::string> Upload(const User& caller,
                                     const std::function<absl::StatusOr<std::string>()>& next);
  std::vector<v1::Worker> Workers() const { return host_.Workers(); }

  // These read from the disk at the caller's pace, so a slow one holds up nobody else. `write`
  // returns false if the caller has gone.
  absl::Status Watch(const v1::WatchJobRequest& request, const Wanted& wanted,
                     const std::function<bool(const v1::WatchJobResponse&)>& write) const;
  absl::Status Download(const std::string& job_id,
                        const std::function<bool(const v1::DownloadRunResponse&)>& write) const;
  absl::Status ReadLogs(const v1::ReadLogsRequest& request, const Wanted& wanted,
                        const std::function<bool(const v1::ReadLogsResponse&)>& write) const;

 private:
  // How long a call waits for news before it looks whether its caller is still there.
  static constexpr absl::Duration kPoll = absl::Milliseconds(250);

  StateFolder& state_;
  Host& host_;
  std::mutex changes_;  // Keeps the disk and the coordinator in the same order.
};

}  // namespace eligo
