#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "eligo/v1/round.pb.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo {

namespace device {
struct Recipe;
}

// All that eligo needs of a learning algorithm. Each folder in worker/algorithms/ has one.
struct Algorithm {
  // About how many bytes one shard takes on the CPU, and its saved state. Neither overflows.
  double (*shard_memory)(const JobSetup&);
  double (*shard_state)(const JobSetup&);
  // The updates that each rollout gives. Null if that is one.
  v1::UpdatePlan (*updates)(const JobSetup&);
  // Fills in the blueprint's sizes of a replay. Null if it keeps none.
  void (*describe_replay)(const JobSetup&, v1::Blueprint&);
  // As PreparedJob::StartShard, on the CPU, for an index that exists.
  absl::StatusOr<std::unique_ptr<Shard>> (*start_shard)(std::shared_ptr<const JobSetup>, int index,
                                                        const Buffer& state);
  // For any other device, which makes the shards itself. If it is null, the shards are those
  // of the CPU, and only their networks are on the device.
  device::Recipe (*recipe)(const JobSetup&);
};

}  // namespace eligo
