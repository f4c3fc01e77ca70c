// What a job asks of the workers, and what it has been given.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/protocol/footprint.h"
#include "server/events/event_context.h"

namespace eligo {

// What a job has of one worker.
struct Share {
  int slots = 0;
  int shards = 0;

  bool operator==(const Share&) const = default;
};

// Either empty, or with every shard of the job.
using Placement = std::map<WorkerId, Share>;

int SlotCount(const Placement& placement);

bool SamePlatform(const v1::Platform& a, const v1::Platform& b);

// As "0.1.0+3f9a2c1e on cpu with AVX2 and glibc 2.36".
std::string Describe(const v1::Platform& platform);

// Follows the reason why a `reproducible` job cannot go on.
inline constexpr std::string_view kStrandedAdvice =
    "; finish the job with what it needs, or cancel it and submit it again";

// Jobs of one standing wait in one line, and their slots count together.
struct Standing {
  int priority = 0;
  int owner = 0;  // As the Queue numbers them.

  auto operator<=>(const Standing&) const = default;
};

// Which further workers a job that has slots may have, by what its speed has shown. They are only
// ever of its own platform, so that a try does not change its bits.
struct Reach {
  int most_workers = 1;   // Memory may take more.
  bool may_move = false;  // From its only worker to one that gives it more slots.
  Placement retreat;      // Where it was faster. It goes back there if that is free now.

  bool operator==(const Reach&) const = default;
};

// One job's claim on the workers.
struct Claim {
  // Why the job cannot run on this worker, or nothing if it can. Memory does not count here.
  std::optional<std::string> Objection(const v1::Worker& worker) const;

  // How many of its shards fit in that much of a worker's memory.
  int ShardsIn(int64_t bytes) const;
  // Whether the workers would hold it if they had nothing else.
  bool Fits(const Roster& workers) const;

  // What a job without slots waits for. `room_is_held` for some job or other.
  std::string WaitingReason(const Roster& workers, bool room_is_held = false) const;

  Needs needs;
  uint64_t number = 0;  // Its place in the queue.
  Standing standing;
  // These are known once it has been prepared or loaded. Until then it gets one slot.
  std::optional<Footprint> footprint;
  std::optional<v1::Platform> platform;  // Workers like it come first.
  std::map<WorkerId, std::string> refusals;
  std::optional<std::string> obstacle;  // Why it can run on no worker of this coordinator.
  // It may be what kills its workers. Two such jobs never share one, so the other is cleared.
  bool suspect = false;
  std::optional<Reach> reach;  // Absent if it is to take every slot that it can.
  Placement placement;
  bool holds_room = false;  // It waits for memory, which younger jobs may not take.
  // Set for a job that is its owner's only one with slots, or that had to wait for memory, until it
  // has trained for a while. Other owners' jobs displace it only if their own turn is earlier.
  std::optional<uint64_t> turn;
};

}  // namespace eligo
