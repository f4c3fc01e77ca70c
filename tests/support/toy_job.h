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
//   "ledger"  RoundResult r of shard s has the gradient 1 in entry r·shards + s, and 0 elsewhere.
//
// With `env.options: {epochs: E, minibatches: M, limit: L}` it is an algorithm with several updates
// for each rollout, which are cut short where the figure "toy/drift" is above L. Its ledger has an
// entry for each sample, (r·shards + s)·samples + i, whose gradient is the size of the minibatch
// that it is in. It fails if a round comes out of order, or if anything that is to move once a
// rollout moves within one. With the option `adapts`, its rate follows that figure too.
//
// A shard claims 1,000 bytes of memory, or the option `bytes`. With the option `forgets`, it says
// that it has lost an episode whenever it is restored. With `replays: N`, it keeps a replay of its
// last N rollouts, which its hash depends on.
Preparer ToyPreparer(int64_t ledger_size);

// How much each rollout has moved the parameters.
std::span<const double> Ledger(const TensorList& parameters);

// How many rollouts a shard has made.
uint64_t Rollouts(const Buffer& shard_state);

}  // namespace eligo
