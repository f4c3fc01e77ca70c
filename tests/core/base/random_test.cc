#include "core/base/random.h"

#include <cmath>
#include <set>
#include <vector>

#include "core/tensor/moments.h"
#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::Pointwise;

// The known answers that come with the authors' Random123 library.
TEST(Philox, GivesThePublishedAnswers) {
  EXPECT_THAT(Philox({0, 0, 0, 0}, 0), ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(Philox({~0U, ~0U, ~0U, ~0U}, ~uint64_t{0}),
              ElementsAre(0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd));
  EXPECT_THAT(Philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(RandomStream, SharesNoDrawWithAnotherSeedPurposeIndexOrStep) {
  std::set<uint64_t> draws;
  for (const uint64_t seed : {0UL, 1UL, 1UL << 32}) {
    for (const Purpose purpose : {Purpose::kAction, Purpose::kReset}) {
      for (const uint32_t index : {0, 1}) {
        for (const uint64_t step : {0UL, 1UL, 1UL << 32}) {
          RandomStream stream(seed, purpose, index, step);
          for (int i = 0; i < 10; ++i) draws.insert(stream.Bits64());
        }
      }
    }
  }
  EXPECT_EQ(draws.size(), 3 * 2 * 2 * 3 * 10);
}

TEST(RandomStream, DrawsUniformAndNormalNumbers) {
  RandomStream random = TestStream(3);
  std::vector<double> rows;
  for (int i = 0; i < 40'000; ++i) {
    const double normal = random.Normal();
    rows.insert(rows.end(), {random.Uniform(-1, 2), normal, std::abs(normal) < 1 ? 1.0 : 0.0});
  }
  const Moments moments = Moments::Of(rows, 3);
  EXPECT_THAT(moments.mean(), Pointwise(DoubleNear(0.015), {0.5, 0.0, 0.6827}));
  EXPECT_THAT(moments.variance().first(2), Pointwise(DoubleNear(0.02), {0.75, 1.0}));
}

}  // namespace
}  // namespace eligo
