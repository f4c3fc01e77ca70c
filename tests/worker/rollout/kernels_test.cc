#include "worker/rollout/kernels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

#include "core/base/finite.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;

template <typename Real>
class Kernels : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Kernels, Reals);

TYPED_TEST(Kernels, ExpIsAccurateAndFallsToExactlyZero) {
  using Limits = std::numeric_limits<TypeParam>;
  std::vector<TypeParam> x = {0, -1e4};
  const double lowest = std::log(Limits::min()) + 1;
  for (int i = 1; i <= 10007; ++i) x.push_back(lowest * std::pow(i / 10007.0, 3));
  std::vector<TypeParam> y(x.size());
  Exp<TypeParam>(x, y);
  EXPECT_EQ(y[0], 1);
  EXPECT_EQ(y[1], 0);
  for (size_t i = 2; i < x.size(); ++i) {
    ASSERT_LT(std::abs(y[i] / std::exp(static_cast<long double>(x[i])) - 1), 2 * Limits::epsilon())
        << x[i];
  }
}

TYPED_TEST(Kernels, AllFiniteFindsAFaultAnywhere) {
  using Limits = std::numeric_limits<TypeParam>;
  std::vector<TypeParam> values(37, Limits::lowest());
  EXPECT_TRUE(AllFinite(values));
  for (TypeParam& value : values) {
    for (const TypeParam fault : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      value = fault;
      EXPECT_FALSE(AllFinite(values));
    }
    value = 0;
  }
}

TYPED_TEST(Kernels, StandardizeRepeatsItsStatisticsAndClips) {
  const std::vector<float> x = {1, 2, 100, -100, 3};
  const std::vector<double> mean = {1, 0};
  const std::vector<double> scale = {2, 0.5};
  const std::vector<double> limit = {10, 20};
  std::vector<TypeParam> y(x.size());
  Standardize<TypeParam>(x, mean, scale, limit, y);
  EXPECT_THAT(y, ElementsAre(0, 1, 10, -20, 4));
}

}  // namespace
}  // namespace eligo
