#pragma once

#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "server/queue/claim.h"

namespace eligo {

// The slots and the memory that the placements leave. Changes can be tried, and undone.
class Room {
 public:
  struct Free {
    int slots = 0;
    int64_t bytes = 0;
    int64_t held_bytes = 0;  // For jobs that wait. They may be more than are free.

    int64_t open_bytes() const { return bytes - held_bytes; }
  };

  Room(const Roster& workers, int64_t coordinator_bytes);

  // Of the workers that are not leaving.
  const std::map<WorkerId, Free>& workers() const { return workers_; }
  const Free& coordinator() const { return coordinator_; }

  // How many slots the jobs of that standing have.
  int SlotsOf(const Standing& standing) const;

  // Replaces the claim's placement, which must be empty or have come from here.
  void Place(Claim& claim, Placement placement);
  // Keeps that memory from jobs that have yet to start.
  void Hold(const Claim& claim, const Placement& placement);

  size_t changes() const { return undo_.size(); }
  // Back to when there were that many.
  void Undo(size_t changes);
  void KeepChanges() { undo_.clear(); }

  // These slots with the job's shards dealt among them, as evenly as memory allows. Nothing if they
  // do not fit in the place of what it has.
  std::optional<Placement> Deal(const Claim& claim, Placement placement) const;

 private:
  void Book(const Claim& claim, int sign);

  std::map<WorkerId, Free> workers_;
  Free coordinator_;
  std::map<Standing, int> taken_;
  std::vector<std::pair<Claim*, Placement>> undo_;
};

}  // namespace eligo
