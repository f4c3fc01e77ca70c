#include "server/api/job_api.h"

#include <google/protobuf/util/message_differencer.h>

#include <chrono>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/resolve.h"
#include "core/protocol/job_status.h"
#include "server/events/new_job.h"

namespace eligo {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;
constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;
constexpr size_t kMaxPageBytes = size_t{3} << 20;  // Any gRPC client takes 4 MiB.
constexpr auto kChangePatience = std::chrono::seconds(10);

}  // namespace

absl::Status JobApi::Reopen() {
  ELIGO_ASSIGN_OR_RETURN(std::vector<event::JobAdded> jobs, state_.database().Unfinished());
  for (event::JobAdded& job : jobs) host_.Post(std::move(job));
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobApi::Submit(const v1::SubmitJobRequest& request) {
  if (request.request_id().size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("request_id is longer than the limit of ", kMaxRequestIdBytes, " bytes"));
  }
  ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec spec, ResolveJob(request.spec()));

  const std::scoped_lock lock(changes_);
  ELIGO_ASSIGN_OR_RETURN(const auto earlier, state_.database().FindRequest(request.request_id()));
  if (earlier) {
    ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec before, Spec(*earlier));
    if (google::protobuf::util::MessageDifferencer::Equals(before, spec)) return Get(*earlier);
    return absl::AlreadyExistsError(
        absl::StrCat("that request id belongs to job ", *earlier, ", which has another spec"));
  }
  if (host_.UnfinishedJobs() >= kMaxUnfinishedJobs) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is at its limit of ",
                                                     Plural(kMaxUnfinishedJobs, "unfinished job")));
  }
  const event::JobAdded added = NewJob(spec);
  ELIGO_RETURN_IF_ERROR(state_.Insert(added.job, spec, request.request_id()));
  host_.Post(added);
  return host_.Status(added.job.job_id()).value_or(added.job);
}

absl::StatusOr<v1::Job> JobApi::Get(const std::string& job_id) const {
  if (std::optional<v1::Job> live = host_.Status(job_id)) return *std::move(live);
  return state_.database().Job(job_id);
}

absl::StatusOr<v1::JobSpec> JobApi::Spec(const std::string& job_id) const {
  return state_.database().Spec(job_id);
}

absl::StatusOr<v1::ListJobsResponse> JobApi::List(const v1::ListJobsRequest& request) const {
  if (request.page_size() < 0) return absl::InvalidArgumentError("page_size is negative");
  int64_t from = 0;
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &from) || from < 1)) {
    return absl::InvalidArgumentError("page_token is not one that ListJobs returned");
  }
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  ELIGO_ASSIGN_OR_RETURN(auto rows, state_.database().List(from, size + 1));
  v1::ListJobsResponse page;
  size_t bytes = 0;
  for (auto& [number, stored] : rows) {
    if (page.jobs_size() == size || bytes > kMaxPageBytes) {
      page.set_next_page_token(absl::StrCat(number));
      break;
    }
    v1::Job& job = *page.add_jobs() = std::move(stored);
    if (!IsFinal(job.state())) job = host_.Status(job.job_id()).value_or(job);
    bytes += job.ByteSizeLong();
  }
  return page;
}

absl::StatusOr<v1::Job> JobApi::SetDesiredState(const std::string& job_id, DesiredState desired,
                                                const Wanted& wanted) {
  {
    const std::scoped_lock lock(changes_);
    ELIGO_RETURN_IF_ERROR(state_.SetDesiredState(job_id, desired));
    host_.Post(event::DesiredStateChanged{job_id, desired});
  }
  const auto deadline = std::chrono::steady_clock::now() + kChangePatience;
  for (uint64_t version = 0;; host_.AwaitRecord(version, kPoll)) {
    ELIGO_ASSIGN_OR_RETURN(v1::Job job, Get(job_id));
    const bool granted = desired == DesiredState::kRun || IsFinal(job.state()) ||
                         (desired == DesiredState::kPause && job.state() == v1::JOB_STATE_PAUSED);
    if (granted || !wanted() || std::chrono::steady_clock::now() > deadline) return job;
  }
}

absl::StatusOr<std::string> JobApi::Upload(
    const std::function<absl::StatusOr<std::string>()>& next) {
  {
    const std::scoped_lock lock(changes_);
    ELIGO_RETURN_IF_ERROR(state_.SweepUploads());
  }
  return state_.Upload(next);
}

}  // namespace eligo
