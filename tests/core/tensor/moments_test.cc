#include "core/tensor/moments.h"

#include <vector>

#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

TEST(Moments, StartAtMeanZeroAndVarianceOneWhichWeighNothing) {
  Moments moments(2);
  moments.Merge(Moments(2));
  EXPECT_EQ(moments.count(), 0);
  EXPECT_THAT(moments.mean(), ElementsAre(0, 0));
  EXPECT_THAT(moments.variance(), ElementsAre(1, 1));

  moments.Merge(Moments::Of(std::vector<float>{1, 5, 3, 5, 8, 5, 4, 5}, 2));
  EXPECT_EQ(moments.count(), 4);
  EXPECT_THAT(moments.mean(), ElementsAre(4, 5));
  EXPECT_THAT(moments.variance(), ElementsAre(6.5, 0));
}

TEST(Moments, MergeToThoseOfTheWholeStreamEvenFarFromZero) {
  RandomStream random = TestStream(2);
  std::vector<double> rows(3000);
  for (double& value : rows) value = 1e8 + random.Normal();
  Moments merged(3);
  for (std::span<const double> rest = rows; !rest.empty();) {
    const size_t count = std::min<size_t>(rest.size(), size_t{3} * (random.Bits32() % 9));
    merged.Merge(Moments::Of(rest.first(count), 3));
    rest = rest.subspan(count);
  }
  for (double& value : rows) value -= 1e8;
  const Moments centred = Moments::Of(rows, 3);
  EXPECT_EQ(merged.count(), 1000);
  EXPECT_NEAR(merged.mean()[1] - 1e8, centred.mean()[1], 1e-6);
  EXPECT_THAT(merged.variance(), Pointwise(DoubleNear(1e-6), centred.variance()));
}

TEST(Moments, RefuseABufferThatIsNotTheirs) {
  const auto read = [](int64_t width, double count, double mean, double variance) {
    return Moments::FromBuffer(width,
                               Moments::FromParts(count, {&mean, 1}, {&variance, 1}).buffer());
  };
  EXPECT_THAT(read(1, 5, -2, 3).value().mean(), ElementsAre(-2));
  EXPECT_THAT(read(2, 5, -2, 3), FailsWith("do not have width 2"));
  EXPECT_THAT(read(1, 5, -2, -3), FailsWith("negative variance"));
  EXPECT_THAT(read(1, 5, std::nan(""), 3), FailsWith("not finite"));
}

}  // namespace
}  // namespace eligo
