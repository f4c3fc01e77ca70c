#include "worker/assignment.h"

#include <ranges>

#include "core/base/status_macros.h"

namespace eligo {

absl::StatusOr<ToCoordinator> OpenGroup(Collective& collective) {
  ToCoordinator answer;
  ELIGO_ASSIGN_OR_RETURN(*answer.message.mutable_group_opened()->mutable_group_id(),
                         collective.NewGroupId());
  return answer;
}

absl::StatusOr<ToCoordinator> JoinGroup(Collective& collective, const v1::JoinGroup& join,
                                        Assignment& assignment) {
  // An update's sums, statistics and figures then most often go in one piece.
  const size_t piece_bytes = assignment.layout.gradient.bytes() + (size_t{1} << 16);
  ELIGO_ASSIGN_OR_RETURN(
      assignment.group,
      collective.Join({.id = join.group_id(),
                       .rank = join.rank(),
                       .ranks = join.ranks(),
                       .piece_bytes = piece_bytes,
                       .timeout = std::chrono::duration<double>(join.timeout_seconds()),
                       .abandon = &assignment.dropped}));
  ToCoordinator answer;
  answer.message.mutable_group_joined();
  return answer;
}

std::vector<int> ShardsOf(const Assignment& assignment) {
  const auto keys = std::views::keys(assignment.shards);
  return {keys.begin(), keys.end()};
}

}  // namespace eligo
