// A stand-in for environments and models, for tests of all that lies around them.
#pragma once

#include <cstdint>
#include <span>

#include "worker/assignment.h"

namespace eligo {

// Runs any job with two float64 tensors, at next to no cost.
//
//   "mix"     Its gradient is a hash of every snapshot that the shard has seen, so a round that is
//             lost, repeated or added in another order changes the bits.
//   "ledger"  Rollout r of shard s has the gradient 1 in entry r·shards + s, and 0 elsewhere.
Planner ToyPlanner(int64_t ledger_size);

// How much each rollout has moved the parameters.
std::span<const double> Ledger(const TensorList& parameters);

// How many rollouts a shard has made.
uint64_t Rollouts(const Buffer& shard_state);

}  // namespace eligo
