// Who gets which worker's slots and memory: pure functions of the workers and of what the jobs
// hold.
#pragma once

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "server/queue/claim.h"

namespace eligo {

// Changes the placements as little as it takes for these to hold:
//  - A job is only on workers that it suits, with at most one slot a shard. The jobs fit in each
//    worker's memory, and in the coordinator's.
//  - Jobs start oldest first. A job gives up no slot that it cannot do without, unless an older one
//    needs its memory.
//  - Memory that a job waits for is kept from younger ones.
//  - A free slot goes to the job that has fewest, and so does one of a job that has two more.
//
// `holders` have slots now, and come oldest first. `next_waiting` yields the others, oldest first,
// and then null; it is called only while a job could start, so a long queue costs nothing.
void ShareSlots(const Roster& workers, int64_t coordinator_bytes, std::span<Claim* const> holders,
                absl::FunctionRef<Claim*()> next_waiting);

// The worker of each shard. As many as possible stay with their `previous` worker, which may be
// empty.
std::vector<WorkerId> DealShards(const Placement& placement, std::span<const WorkerId> previous);

}  // namespace eligo
