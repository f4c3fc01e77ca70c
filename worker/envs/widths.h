#pragma once

#include <cstddef>
#include <functional>
#include <numeric>

#include "core/job/task.h"

namespace eligo {

// The lengths of one environment's rows in the spans of environment.h.
struct Widths {
  explicit Widths(const v1::Task& task)
      : observation(std::accumulate(task.observation_shape().begin(),
                                    task.observation_shape().end(), size_t{1},
                                    std::multiplies<>())),
        choices(task.discrete().sizes_size()),
        amounts(ContinuousOf(task).low_size()),
        action(choices + amounts),
        options(std::accumulate(task.discrete().sizes().begin(), task.discrete().sizes().end(),
                                size_t{0})),
        mask(task.discrete().masked() ? options : 0) {}

  size_t observation;
  size_t choices;  // An action's discrete part,
  size_t amounts;  // its continuous part,
  size_t action;   // and both.
  size_t options;  // Of all choices.
  size_t mask;
};

}  // namespace eligo
