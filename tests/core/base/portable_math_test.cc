#include "core/base/portable_math.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "core/base/random.h"

namespace eligo::portable {
namespace {

TEST(SinCos, AgreesWithTheStandardLibrary) {
  RandomStream random(0, Purpose::kDynamics, 0, 0);
  for (const double range : {1e-3, 1.0, 10.0, 1e6}) {
    for (int i = 0; i < 5000; ++i) {
      const double angle = random.Uniform(-range, range);
      ASSERT_NEAR(SinCos(angle).sin, std::sin(angle), 1e-15) << angle;
      ASSERT_NEAR(SinCos(angle).cos, std::cos(angle), 1e-15) << angle;
    }
  }
}

TEST(Log, AgreesWithTheStandardLibraryAtEveryMagnitude) {
  EXPECT_EQ(Log(1), 0);
  for (int i = -7400; i < 7090; ++i) {
    const double x = std::exp(i / 10.0);
    ASSERT_NEAR(Log(x), std::log(x),
                4 * std::numeric_limits<double>::epsilon() * std::abs(i / 10.0))
        << x;
  }
}

}  // namespace
}  // namespace eligo::portable
