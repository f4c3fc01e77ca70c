#pragma once

#include <cstdint>
#include <string>

#include "core/protocol/protocol.h"

namespace eligo {

// About how many bytes one shard's replay has by the job's end, in memory and on disk alike.
int64_t ReplayBytes(const v1::JobSpec& spec, const v1::Blueprint& blueprint);

// The most memory that a job takes in eligo's processes, in bytes, checkpoints included.
struct Footprint {
  static Footprint Of(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                      const Layout& layout);

  int64_t OnWorker(int shards) const { return worker + shard * shards; }
  // Under `train`, where the two sides share the gradients.
  int64_t InOneProcess(int shards) const { return OnWorker(shards) + learner; }
  int64_t coordinator() const { return learner + gradients; }

  // How many shards fit in that much of a worker's memory.
  int64_t ShardsIn(int64_t bytes) const { return std::max<int64_t>(0, bytes - worker) / shard; }

  // Says that `shards` need that much and do not get it, and what to lower.
  std::string Shortfall(int shards, int64_t needed, int64_t available) const;

  bool operator==(const Footprint&) const = default;

  int64_t shard = 1;
  int64_t worker = 0;  // On each worker, beside its shards.
  int64_t learner = 0;
  int64_t gradients = 0;  // Or whatever else the coordinator is receiving from a round.
  int64_t replay = 0;     // The part of `shard` that its replay takes by the job's end.
  bool carried_traces = false;
};

}  // namespace eligo
