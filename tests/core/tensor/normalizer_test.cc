#include "core/tensor/normalizer.h"

#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <vector>

#include "core/tensor/strays.h"

namespace eligo {
namespace {

using Sensor = std::function<float(int rollout, RandomStream&)>;

// The running statistics after 200 rollouts of 128 readings.
Spread Follow(const Sensor& sensor) {
  Normalizer running = {.observations = Moments(1)};
  RandomStream random(1, Purpose::kDynamics, 0, 0);
  for (int rollout = 0; rollout < 200; ++rollout) {
    std::vector<float> readings(128);
    for (float& reading : readings) reading = sensor(rollout, random);
    const Fence fence = FenceOf(running.observations[0], Moments::Of(readings, 1)[0], 128,
                                [&](int64_t sample) { return readings[sample]; });
    std::erase_if(readings, [&](float reading) { return !fence.Holds(reading); });
    Moments kept = Moments::Of(readings, 1);
    kept.Set(0, kept[0].mean, std::max(kept[0].variance, fence.least_variance));
    running.Merge({.observations = kept}, 2);
  }
  return running.observations[0];
}

void ExpectSpread(const Sensor& sensor, double mean, double deviation) {
  const Spread seen = Follow(sensor);
  EXPECT_NEAR(seen.mean, mean, 0.1 * deviation);
  EXPECT_NEAR(ObservationUnit(seen, 2), deviation, 0.1 * deviation);
}

TEST(Strays, APlaceholderStaysOutAtAnyFrequency) {
  for (const float placeholder : {3.4e38F, -9999.0F, 999.0F}) {
    for (const double share : {1e-4, 1e-2, 0.3, 0.8}) {
      SCOPED_TRACE(testing::Message() << placeholder << " in " << share);
      ExpectSpread(
          [&](int, RandomStream& random) {
            return random.Uniform() < share ? placeholder : 5 + 2 * random.Normal();
          },
          5, 2);
    }
  }
}

TEST(Strays, RareGlitchesOfAnySizeStayOut) {
  ExpectSpread(
      [](int, RandomStream& random) {
        return random.Normal() * (random.Uniform() < 1e-3 ? 1e20 : 1e-7);
      },
      0, 1e-7);
}

TEST(Strays, WholeRolloutsOfAPlaceholderStayOutEvenAtFirst) {
  ExpectSpread(
      [](int rollout, RandomStream& random) { return rollout % 50 < 3 ? -9999 : random.Normal(); },
      0, 1);
}

TEST(Strays, APlaceholderStaysOutBesideASingleReading) {
  const std::vector<float> readings = {-9999, -9999, 5.5, -9999};
  const Fence fence = FenceOf({1e7, 5, 1}, Moments::Of(readings, 1)[0], 4,
                              [&](int64_t sample) { return readings[sample]; });
  EXPECT_TRUE(fence.Holds(5.5));
  EXPECT_FALSE(fence.Holds(-9999));
}

TEST(Strays, APlaceholderStaysOutBesideTheFirstReading) {
  ExpectSpread(
      [](int rollout, RandomStream& random) {
        if (rollout < 3 || random.Uniform() < 0.5) return -9999.0;
        return rollout == 3 ? 6 : 5 + 2 * random.Normal();
      },
      5, 2);
}

TEST(Strays, AFlagCountsThoughOneOfItsValuesDwarfsTheOther) {
  ExpectSpread([](int, RandomStream& random) { return random.Uniform() < 0.5 ? 1 : 1001; }, 501,
               500);
}

TEST(Strays, APlaceholderStaysOutOfAFlag) {
  ExpectSpread(
      [](int, RandomStream& random) {
        return random.Uniform() < 0.01 ? 1e9 : std::round(random.Uniform());
      },
      0.5, 0.5);
}

TEST(Strays, AFlagThatWasRareCountsOnceItIsCommon) {
  ExpectSpread(
      [](int rollout, RandomStream& random) {
        return random.Uniform() < (rollout < 100 ? 2e-4 : 0.5) ? 2e7 : 0;
      },
      5e6, 2e7 * std::sqrt(0.25 * 0.75));
}

TEST(Strays, ReadingsThatReallyWidenCount) {
  ExpectSpread(
      [](int rollout, RandomStream& random) {
        return random.Normal() * (rollout >= 100 && random.Uniform() < 0.5 ? 2000 : 1e-3);
      },
      0, 1000);
}

TEST(Normalizer, WhatNeverVariedHasNoFiniteUnit) {
  EXPECT_EQ(ObservationUnit(Follow([](int, RandomStream&) { return 9.81F; }), 2), HUGE_VAL);
  EXPECT_EQ(ObservationUnit(Moments(1)[0], 2), HUGE_VAL);
  EXPECT_DOUBLE_EQ(ObservationUnit({100, 9.81, 0}, 1), 1e-4);
}

TEST(Normalizer, RewardsAreScaledWithTheirOwnRolloutAndNotClipped) {
  const RewardScaling first = ScaleRewards({}, {100, 0, 1e-12}, 2);
  EXPECT_DOUBLE_EQ(first.scale, 1e6);
  EXPECT_EQ(first.limit, HUGE_VAL);
  EXPECT_DOUBLE_EQ(ScaleRewards({100, -50, 0}, {100, -50, 0}, 2).scale, 0.2);
  EXPECT_EQ(ScaleRewards({100, 0, 0}, {100, 0, 0}, 2).scale, 1);
  EXPECT_EQ(ScaleRewards({100, 0, 4}, {100, 0, 400}, 1).limit, 10);
  EXPECT_NEAR(ScaleRewards({100, 0, 4}, {100, 0, 400}, 1).scale, 0.5, 1e-8);
}

}  // namespace
}  // namespace eligo
