// Pages of the jobs that pass a filter.
#include <algorithm>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/protocol/job_status.h"
#include "core/protocol/tags.h"
#include "server/api/job_api.h"

namespace eligo {
namespace {

constexpr int kDefaultPageSize = 100;
constexpr int kMaxPageSize = 1000;
constexpr size_t kMaxPageBytes = size_t{3} << 20;  // Any gRPC client takes 4 MiB.

}  // namespace

absl::StatusOr<v1::ListJobsResponse> JobApi::List(const v1::ListJobsRequest& request) const {
  if (request.page_size() < 0) return absl::InvalidArgumentError("page_size is negative");
  int64_t from = 0;
  if (!request.page_token().empty() &&
      (!absl::SimpleAtoi(request.page_token(), &from) || from < 1)) {
    return absl::InvalidArgumentError("page_token is not one that ListJobs returned");
  }
  ELIGO_RETURN_IF_ERROR(CheckTags(request.tags()));
  const std::set<int> states(request.states().begin(), request.states().end());
  if (!std::ranges::all_of(states, v1::JobState_IsValid)) {
    return absl::InvalidArgumentError("states has a number that is no state");
  }
  const bool filtered = !request.tags().empty() || !states.empty() || !request.owner().empty();
  const int size =
      request.page_size() == 0 ? kDefaultPageSize : std::min(request.page_size(), kMaxPageSize);
  // So that no call reads more, however few jobs pass.
  const int searched = filtered ? kMaxPageSize : size;
  ELIGO_ASSIGN_OR_RETURN(auto rows, state_.database().List(from, searched + 1));
  v1::ListJobsResponse page;
  size_t bytes = 0;
  for (int seen = 0; auto& [number, job] : rows) {
    if (seen++ == searched || page.jobs_size() == size || bytes > kMaxPageBytes) {
      page.set_next_page_token(absl::StrCat(number));
      break;
    }
    if (!IsFinal(job.state())) job = host_.Status(job.job_id()).value_or(job);
    if (!Matches(job, request.tags(), states, request.owner())) continue;
    bytes += job.ByteSizeLong();
    *page.add_jobs() = std::move(job);
  }
  return page;
}

}  // namespace eligo
