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

// The last bits of the C library's functions vary. These are the same wherever eligo runs.
TEST(Schedule, HasTheseVeryBits) {
  const auto at_a_third = [](const std::string& schedule) {
    return ScheduleValue(
        JobWith("optimizer: {learning_rate: " + schedule + "}").optimizer().learning_rate(), 1, 3);
  };
  EXPECT_EQ(at_a_third("{start: 0.02, end: 0.005, shape: exponential}"), 0x1.9cd9d686321f9p-7);
  EXPECT_EQ(at_a_third("{start: 0.02, end: 0.005, shape: cosine}"), 0x1.0a3d70a3d70a4p-6);
  EXPECT_NEAR(at_a_third("{start: 1e-300, end: 1e300, shape: exponential}"), 1e-100, 1e-112);
}

}  // namespace
}  // namespace eligo
