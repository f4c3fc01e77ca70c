#include "core/job/schedule.h"

#include <cmath>
#include <numbers>

namespace eligo {

double ScheduleValue(const v1::Schedule& schedule, int64_t step, int64_t stop_steps) {
  if (!schedule.has_end()) return schedule.start();
  const int64_t length = schedule.has_steps() ? schedule.steps() : stop_steps;
  if (step >= length) return schedule.end();
  const double done = static_cast<double>(step) / static_cast<double>(length);
  switch (schedule.shape()) {
    case v1::SCHEDULE_SHAPE_COSINE:
      return std::lerp(schedule.start(), schedule.end(),
                       (1 - std::cos(std::numbers::pi * done)) / 2);
    case v1::SCHEDULE_SHAPE_EXPONENTIAL:
      return schedule.start() * std::pow(schedule.end() / schedule.start(), done);
    default:
      return std::lerp(schedule.start(), schedule.end(), done);
  }
}

}  // namespace eligo
