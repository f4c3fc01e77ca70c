#include "core/job/schedule.h"

#include <cmath>
#include <numbers>

#include "core/base/portable_math.h"

namespace eligo {

double ScheduleValue(const v1::Schedule& schedule, int64_t step, int64_t stop_steps) {
  if (!schedule.has_end()) return schedule.start();
  const int64_t length = schedule.has_steps() ? schedule.steps() : stop_steps;
  if (step >= length) return schedule.end();
  const double done = static_cast<double>(step) / static_cast<double>(length);
  switch (schedule.shape()) {
    case v1::SCHEDULE_SHAPE_COSINE:
      return std::lerp(schedule.start(), schedule.end(),
                       (1 - portable::SinCos(std::numbers::pi * done).cos) / 2);
    case v1::SCHEDULE_SHAPE_EXPONENTIAL: {
      // In thirds, each of which is a normal number whatever the two ends are.
      const double third = portable::Exp(
          done * (portable::Log(schedule.end()) - portable::Log(schedule.start())) / 3);
      return schedule.start() * third * third * third;
    }
    default:
      return std::lerp(schedule.start(), schedule.end(), done);
  }
}

}  // namespace eligo
