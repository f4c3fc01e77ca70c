#pragma once

#include <algorithm>
#include <memory>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"
#include "eligo/v1/round.pb.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo {

namespace device {
struct Recipe;
}

// For a blueprint. It saturates low enough that the figures of a job's 4,096 shards can be added
// twice over.
inline int64_t CappedBytes(double estimate) {
  return static_cast<int64_t>(std::min(estimate, 0x1p49));
}

inline absl::Status CheckShardIndex(const v1::JobSpec& spec, int index) {
  const int shards = spec.rollout().shards();
  if (index >= 0 && index < shards) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there is no shard ", index, " in a job of ", shards));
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
