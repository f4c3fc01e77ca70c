#pragma once

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/queue/claim.h"

namespace eligo {

// Brings one generation's NCCL group together: the leader opens it, and then all join.
class GroupFormation {
 public:
  // Sends a request that must get an answer of that kind.
  using Ask = absl::FunctionRef<void(WorkerId, ToWorker, v1::WorkerMessage::KindCase)>;

  // Of all those workers, who may be none. The first leads.
  explicit GroupFormation(const Placement& placement) {
    for (const auto& [worker, share] : placement) members_.push_back(worker);
  }

  int size() const { return static_cast<int>(members_.size()); }
  // -1 for a worker that is not in it.
  int RankOf(WorkerId worker) const {
    const auto found = std::ranges::find(members_, worker);
    return found == members_.end() ? -1 : static_cast<int>(found - members_.begin());
  }

  void SetId(std::string id) { id_ = std::move(id); }

  // Once all earlier requests are answered: returns true if the group stands, and otherwise asks
  // for what it needs next.
  bool Advance(absl::Duration timeout, Ask ask) {
    if (members_.empty() || joining_) return true;
    ToWorker envelope;
    if (!id_) {
      envelope.message.mutable_open_group();
      ask(members_.front(), std::move(envelope), v1::WorkerMessage::kGroupOpened);
      return false;
    }
    v1::JoinGroup& join = *envelope.message.mutable_join_group();
    join.set_group_id(*id_);
    join.set_ranks(size());
    join.set_timeout_seconds(absl::ToDoubleSeconds(timeout));
    for (int rank = 0; rank < size(); ++rank) {
      join.set_rank(rank);
      ask(members_[rank], envelope, v1::WorkerMessage::kGroupJoined);
    }
    joining_ = true;
    return false;
  }

 private:
  std::vector<WorkerId> members_;
  std::optional<std::string> id_;
  bool joining_ = false;
};

}  // namespace eligo
