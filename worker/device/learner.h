#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "worker/device/shard.h"
#include "worker/prepared_job.h"

namespace eligo::device {

// As PreparedJob::LearnOnDevice, for DeviceShards of any algorithm. Its Run waits once for the
// device, and once more for each step of environments on the host.
absl::StatusOr<std::unique_ptr<DeviceLearner>> MakeLearner(std::span<Shard* const> shards,
                                                           int threads);

}  // namespace eligo::device
