// Spaces for a model to fit.
#pragma once

#include <initializer_list>
#include <limits>

#include "core/tensor/manifest.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

inline v1::Task DiscreteTask(const Shape& observation, std::initializer_list<int> sizes,
                             bool masked = false) {
  v1::Task task;
  task.mutable_observation_shape()->Assign(observation.begin(), observation.end());
  task.mutable_discrete()->mutable_sizes()->Assign(sizes.begin(), sizes.end());
  task.mutable_discrete()->set_masked(masked);
  return task;
}

// Two dimensions: one in [-1, 1], and one with no upper bound.
inline v1::Task ContinuousTask(const Shape& observation) {
  v1::Task task = DiscreteTask(observation, {});
  v1::ContinuousActions& actions = *task.mutable_continuous();
  for (const float high : {1.0F, std::numeric_limits<float>::infinity()}) {
    actions.add_low(-1);
    actions.add_high(high);
  }
  return task;
}

// Those two dimensions, and two masked choices.
inline v1::Task MixedTask(const Shape& observation) {
  v1::Task task = DiscreteTask(observation, {3, 2}, /*masked=*/true);
  *task.mutable_mixed_continuous() = ContinuousTask(observation).continuous();
  return task;
}

}  // namespace eligo
