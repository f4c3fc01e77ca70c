// Who gets which worker's slots: pure functions of the workers and of what the jobs hold now.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "server/events/event_context.h"

namespace eligo {

// How many slots a job has on each of its workers.
using Placement = std::map<WorkerId, int>;

int SlotCount(const Placement& placement);

bool SamePlatform(const v1::Platform& a, const v1::Platform& b);

// As "0.1.0+3f9a2c1e on cpu with AVX2 and glibc 2.36".
std::string Describe(const v1::Platform& platform);

// One job's claim on the workers.
struct Claim {
  struct Refusal {
    std::string reason;
    bool lasting;  // Otherwise it is forgotten when room may have come free.
  };

  // Why the job cannot run on this worker, or nothing if it can.
  std::optional<std::string> Objection(const v1::Worker& worker) const;

  // What a job without slots waits for.
  std::string WaitingReason(const Roster& workers) const;

  Needs needs;
  std::optional<v1::Platform>
      platform;  // That prepared it, once known. Workers like it come first.
  std::map<WorkerId, Refusal> refusals;
  std::optional<std::string> obstacle;  // Why it can run on no worker of this coordinator.
  // It may be what kills its workers. Two such jobs never share one, so the other is cleared.
  bool suspect = false;
  Placement placement;
};

// Changes the placements as little as it takes for these to hold:
//  - A job is only on workers that it fits, with at most one slot a shard.
//  - Jobs start oldest first. A job never loses its last slot to another.
//  - A free slot goes to the job that has fewest, and so does one of a job that has two more.
//
// `holders` have slots now, and come oldest first. `next_waiting` yields the others, oldest first,
// and then null; it is called only while a slot could be had, so a long queue costs nothing.
void ShareSlots(const Roster& workers, std::span<Claim* const> holders,
                absl::FunctionRef<Claim*()> next_waiting);

// The worker of each shard, in proportion to the slots. As many as possible stay with their
// `previous` worker, which may be empty.
std::vector<WorkerId> DealShards(int shards, const Placement& placement,
                                 std::span<const WorkerId> previous);

}  // namespace eligo
