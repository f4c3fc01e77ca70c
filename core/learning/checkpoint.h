#pragma once

#include <vector>

#include "core/formats/policy.h"
#include "core/learning/replay_index.h"
#include "core/protocol/protocol.h"
#include "core/tensor/optimizer.h"
#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

// A job's whole state between two rollouts. Copies share their tensors.
struct Checkpoint {
  bool has_best() const { return best.parameters.manifest().entries() > 0; }

  v1::CheckpointHeader header;  // Its `optimizer_steps` and `sections` are filled in files only.
  Layout layout;
  Weights weights;
  OptimizerState optimizer;
  Weights best;                // Only if the tally has a best.
  std::vector<Buffer> shards;  // Each one's state; empty for a shard that has never run.
  StoredReplay replay;
};

}  // namespace eligo
