// A shard whose rollouts run on a device. It saves the same state as one on the processor.
#pragma once

#include <memory>

#include "worker/learn/setup.h"
#include "worker/learn/shard.h"

namespace eligo {

absl::StatusOr<std::unique_ptr<Shard>> StartDeviceShard(std::shared_ptr<const JobSetup> setup,
                                                        int index, const Buffer& state);

// About how many bytes of the device's memory it takes.
double EstimateDeviceMemory(const JobSetup& setup);

}  // namespace eligo
