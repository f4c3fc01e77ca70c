// Who gets which worker's slots and memory: pure functions of the workers and of what the jobs
// hold.
#pragma once

#include <span>
#include <vector>

#include "server/queue/claim.h"
#include "server/queue/queue.h"

namespace eligo {

// Changes the placements as little as it takes for these to hold:
//  - A job is only on workers that it suits, with at most one slot a shard. The jobs fit in each
//    worker's memory, and in the coordinator's.
//  - A job that has slots gets further workers only within its Reach.
//  - A higher priority is served first, and then the owner that has fewest slots. What a job may
//    take from others is in precedence.h.
//  - An owner's jobs start oldest first. After that, its slots go to the job that has fewest.
//  - Memory that a job waits for is kept from those that are served after it.
//
// `holders` have slots now. Those that lose all are added to the queue, and none is taken off it.
// Of the queue, only the jobs from number `first` on are looked at, and only while one could start,
// so a long line costs nothing. Returns those.
std::vector<Claim*> ShareSlots(const Roster& workers, int64_t coordinator_bytes,
                               std::span<Claim* const> holders, Queue& queue, uint64_t first = 0);

// The worker of each shard. As many as possible stay with their `previous` worker, which may be
// empty.
std::vector<WorkerId> DealShards(const Placement& placement, std::span<const WorkerId> previous);

}  // namespace eligo
