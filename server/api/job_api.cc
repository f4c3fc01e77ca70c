#include "server/api/job_api.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <chrono>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/resolve.h"
#include "core/protocol/job_status.h"
#include "core/protocol/tags.h"
#include "server/events/new_job.h"

namespace eligo {
namespace {

constexpr size_t kMaxRequestIdBytes = 128;
constexpr auto kChangePatience = std::chrono::seconds(10);

absl::Status CheckSubmission(const v1::SubmitJobRequest& request, const User& caller) {
  if (request.request_id().size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("request_id is longer than the limit of ", kMaxRequestIdBytes, " bytes"));
  }
  ELIGO_RETURN_IF_ERROR(CheckTags(request.tags()));
  if (request.priority() <= caller.max_priority) return absl::OkStatus();
  return absl::PermissionDeniedError(absl::StrCat("access denied: the priority is ",
                                                  request.priority(), ", and ", caller.name,
                                                  "'s highest is ", caller.max_priority));
}

}  // namespace

absl::Status JobApi::Reopen() {
  ELIGO_ASSIGN_OR_RETURN(std::vector<event::JobAdded> jobs, state_.database().Unfinished());
  for (event::JobAdded& job : jobs) host_.Post(std::move(job));
  return absl::OkStatus();
}

absl::StatusOr<v1::Job> JobApi::Submit(const v1::SubmitJobRequest& request, const User& caller) {
  ELIGO_RETURN_IF_ERROR(CheckSubmission(request, caller));
  ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec spec, ResolveJob(request.spec()));
  // Users do not know each other's ids.
  const std::string request_id = request.request_id().empty() || caller.name == kAdministrator
                                     ? request.request_id()
                                     : absl::StrCat(caller.name, ":", request.request_id());

  const std::scoped_lock lock(changes_);
  ELIGO_ASSIGN_OR_RETURN(const auto earlier, state_.database().FindRequest(request_id));
  if (earlier) {
    ELIGO_ASSIGN_OR_RETURN(const v1::JobSpec before, Spec(*earlier));
    ELIGO_ASSIGN_OR_RETURN(v1::Job job, Get(*earlier));
    if (job.owner() == caller.name &&
        google::protobuf::util::MessageDifferencer::Equals(before, spec)) {
      return job;
    }
    return absl::AlreadyExistsError(
        absl::StrCat("that request id belongs to job ", *earlier, ", which has another spec"));
  }
  if (host_.UnfinishedJobsOf(caller.name) >= kMaxUnfinishedJobs) {
    return absl::ResourceExhaustedError(absl::StrCat("the queue is at its limit of ",
                                                     Plural(kMaxUnfinishedJobs, "unfinished job"),
                                                     " for ", caller.name));
  }
  event::JobAdded added = NewJob(spec);
  added.job.set_owner(caller.name);
  added.job.set_priority(request.priority());
  for (const std::string& tag : request.tags()) {
    if (std::ranges::count(added.job.tags(), tag) == 0) added.job.add_tags(tag);
  }
  ELIGO_RETURN_IF_ERROR(state_.Insert(added.job, spec, request_id));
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
    const User& caller, const std::function<absl::StatusOr<std::string>()>& next) {
  {
    const std::scoped_lock lock(changes_);
    ELIGO_RETURN_IF_ERROR(state_.SweepUploads());
  }
  return state_.Upload(caller.name, next);
}

}  // namespace eligo
