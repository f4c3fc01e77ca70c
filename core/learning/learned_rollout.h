#pragma once

#include <optional>
#include <vector>

#include "core/learning/batch.h"
#include "core/tensor/optimizer.h"

namespace eligo {

// A rollout whose updates were applied on the device where its shards compute.
struct LearnedRollout {
  struct Update {
    double gradient_norm = 0;  // Of the mean over its samples, before clipping.
    Figures figures;
  };

  // Of all shards: their number, their statistics and their report.
  Batch collected;
  // Those that the UpdateCursor gives, up to the first that would have diverged.
  std::vector<Update> updates;
  // After the last of those.
  TensorList parameters;
  OptimizerState optimizer;
  // The summed gradient of the update that would have diverged. The learner tries it itself, and
  // says what is wrong.
  std::optional<TensorList> diverging_gradient;
  Figures diverging_figures;
};

}  // namespace eligo
