#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/protocol/figures.h"
#include "core/protocol/protocol.h"
#include "core/tensor/shard_sum.h"

namespace eligo {

// The results for one update: of every shard or, in asynchronous mode, of one.
struct Batch {
  // Adds up the sums, to the same bits in any order, and drops them.
  absl::StatusOr<TensorList> TakeGradient(int job_shards);

  std::vector<std::pair<Subtree, TensorList>> sums;
  int shards = 0;
  Figures figures;
  // If the update collected: one for each of its shards, in order, and their episodes.
  std::vector<Normalizer> statistics;
  v1::RolloutReport report;
  int64_t version = 0;  // The update that its snapshot was taken after.
};

// Checks the workers' answers for one update, and gathers them.
class BatchBuilder {
 public:
  explicit BatchBuilder(const v1::RolloutSpec& rollout);

  // The Gradients of those shards, ascending. Fails if the answer is malformed.
  absl::Status Add(std::span<const int> shards, bool collected, ToCoordinator answer,
                   const Layout& layout);
  // All that was added, which must be something. It then starts afresh.
  Batch Take();

 private:
  int job_shards_;
  int64_t shard_steps_;
  Batch batch_;
  std::vector<std::pair<int, Normalizer>> statistics_;  // With their shards.
};

}  // namespace eligo
