// The shard that plays its rollouts on the CPU.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo::traces {

absl::StatusOr<std::unique_ptr<Shard>> StartShard(std::shared_ptr<const JobSetup> setup, int index,
                                                  const Buffer& state);

// About how many bytes it takes, without its network and traces.
double EstimateShard(const JobSetup& setup);

}  // namespace eligo::traces
