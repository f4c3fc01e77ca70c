#include "core/job/schedule.h"

#include <cmath>
#include <string>
#include <vector>

#include "tests/core/job/jobs.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

using ::testing::DoubleNear;
using ::testing::Pointwise;

TEST(Schedule, FollowsItsShapeAndThenStays) {
  const auto curve = [](const std::string& schedule) {
    const v1::JobSpec spec = JobWith("optimizer: {learning_rate: " + schedule + "}");
    std::vector<double> values;
    for (const int64_t step : {0, 250, 500, 1000, 5000}) {
      values.push_back(ScheduleValue(spec.optimizer().learning_rate(), step, 1000));
    }
    return values;
  };
  const auto is = [](const std::vector<double>& values) {
    return Pointwise(DoubleNear(1e-12), values);
  };
  EXPECT_THAT(curve("3"), is({3, 3, 3, 3, 3}));
  EXPECT_THAT(curve("{start: 8, end: 0}"), is({8, 6, 4, 0, 0}));
  EXPECT_THAT(curve("{start: 0, end: 8, steps: 500}"), is({0, 4, 8, 8, 8}));
  EXPECT_THAT(curve("{start: 16, end: 1, shape: exponential}"), is({16, 8, 4, 1, 1}));
  EXPECT_THAT(curve("{start: 4, end: 0, shape: cosine}"), is({4, 2 + std::sqrt(2), 2, 0, 0}));
}

}  // namespace
}  // namespace eligo
