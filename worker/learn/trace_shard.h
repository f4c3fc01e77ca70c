// The shard of actor-critic with eligibility traces (docs/algorithm.md).
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/learn/setup.h"
#include "worker/learn/shard.h"

namespace eligo {

// As Program::StartShard.
absl::StatusOr<std::unique_ptr<Shard>> StartTraceShard(std::shared_ptr<const JobSetup> setup,
                                                       int index, const Buffer& state);

// About how many bytes one shard takes in memory, and its saved state. Neither overflows.
double EstimateShardMemory(const JobSetup& setup);
double EstimateShardState(const JobSetup& setup);

}  // namespace eligo
