#pragma once

#include <cstddef>
#include <functional>
#include <numeric>

#include "eligo/v1/task.pb.h"

namespace eligo {

// The lengths of one environment's rows in the spans of environment.h.
struct Widths {
  explicit Widths(const v1::Task& task)
      : observation(std::accumulate(task.observation_shape().begin(),
                                    task.observation_shape().end(), size_t{1},
                                    std::multiplies<>())),
        action(task.discrete().sizes_size() + task.continuous().low_size()),
        mask(task.discrete().masked() ? std::accumulate(task.discrete().sizes().begin(),
                                                        task.discrete().sizes().end(), size_t{0})
                                      : 0) {}

  size_t observation;
  size_t action;
  size_t mask;
};

}  // namespace eligo
