// The shard whose rollouts run on a device. It saves the same state as one on the CPU.
#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo::traces {

absl::StatusOr<std::unique_ptr<Shard>> StartDeviceShard(std::shared_ptr<const JobSetup> setup,
                                                        int index, const Buffer& state);

// About how many bytes of the device's memory it takes, without its network and traces.
double EstimateDeviceShard(const JobSetup& setup);

}  // namespace eligo::traces
