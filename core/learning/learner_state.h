// How a job's state travels between the coordinator and a worker that applies its updates.
#pragma once

#include <span>
#include <vector>

#include "core/learning/checkpoint.h"

namespace eligo {

// The best weights go along unless they are empty.
void Attach(const Checkpoint& state, v1::LearnerState& message, std::vector<Buffer>& attachments);

// The job of `header` in that state, without shards. Its best weights are empty unless they came
// along. Fails with InvalidArgument unless it all fits the job.
absl::StatusOr<Checkpoint> ReadLearnerState(const v1::LearnerState& message,
                                            std::span<const Buffer> attachments,
                                            v1::CheckpointHeader header, const Layout& layout);

}  // namespace eligo
