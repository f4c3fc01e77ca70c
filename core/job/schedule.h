#pragma once

#include <cstdint>

#include "eligo/v1/job.pb.h"

namespace eligo {

// A resolved job's schedule after `step` environment steps. `stop_steps` is the job's `stop.steps`.
// It has the same bits on every CPU.
double ScheduleValue(const v1::Schedule& schedule, int64_t step, int64_t stop_steps);

}  // namespace eligo
