#include "worker/learn/kernels.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <vector>

namespace eligo {
namespace {

using ::testing::ElementsAre;

TEST(TraceWeights, GiveTheWorkedExample) {
  const std::vector<double> u = {1, 2, 3, 4};
  const std::vector<double> td_error = {3, -2, 0.5, 4};
  const std::vector<Ending> ended = {Ending::kNone, Ending::kTerminated, Ending::kNone,
                                     Ending::kNone};
  std::vector<double> a(4);
  std::vector<double> w(4);
  ComputeTraceWeights<double>(td_error, ended, /*envs=*/1, /*decay=*/0.5, a, w);
  EXPECT_THAT(a, ElementsAre(2, -2, 2.5, 4));
  EXPECT_THAT(w, ElementsAre(0, 0, 0.25, 0.5));

  constexpr double kCarriedIn = 8;
  double gradient = a[0] * kCarriedIn;
  double carried_out = w[0] * kCarriedIn;
  for (size_t t = 0; t < u.size(); ++t) {
    gradient += a[t] * u[t];
    carried_out += w[t] * u[t];
  }
  EXPECT_EQ(gradient, 37.5);
  EXPECT_EQ(carried_out, 2.75);
}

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
  EXPECT_TRUE(AllFinite<TypeParam>(values));
  for (TypeParam& value : values) {
    for (const TypeParam fault : {Limits::quiet_NaN(), Limits::infinity(), -Limits::infinity()}) {
      value = fault;
      EXPECT_FALSE(AllFinite<TypeParam>(values));
    }
    value = 0;
  }
}

TYPED_TEST(Kernels, StandardizeRepeatsItsStatisticsAndClips) {
  const std::vector<float> x = {1, 2, 100, -100, 3};
  const std::vector<double> mean = {1, 0};
  const std::vector<double> scale = {2, 0.5};
  std::vector<TypeParam> y(x.size());
  Standardize<TypeParam>(x, mean, scale, 10, y);
  EXPECT_THAT(y, ElementsAre(0, 1, 10, -10, 4));
}

}  // namespace
}  // namespace eligo
