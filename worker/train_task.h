#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "absl/time/time.h"
#include "worker/shard_task.h"

namespace eligo {

// The first of the tasks that answer a Train. They add to `progress` after each rollout, so that a
// failure loses none of the learning curve, and answer once it has `most_points`. The assignment
// must outlive them.
std::unique_ptr<ShardTask> TrainTask(v1::Train train, std::vector<Buffer> attachments,
                                     Assignment& assignment, std::function<absl::Time()> clock,
                                     int most_points, std::shared_ptr<v1::Trained> progress);

}  // namespace eligo
