#pragma once

#include <algorithm>
#include <vector>

#include "core/job/task.h"
#include "core/tensor/action_units.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// For each of the task's continuous actions.
inline std::vector<ActionUnits> ActionUnitsOf(const v1::Task& task,
                                              const v1::NormalizeSpec& normalize) {
  const v1::ContinuousActions& box = ContinuousOf(task);
  std::vector<ActionUnits> units;
  units.reserve(box.low_size());
  for (int i = 0; i < std::min(box.low_size(), box.high_size()); ++i) {
    units.push_back(normalize.actions()
                        ? ActionUnits::Normalized(box.low(i), box.high(i), normalize.version())
                        : ActionUnits(box.low(i), box.high(i)));
  }
  return units;
}

}  // namespace eligo
