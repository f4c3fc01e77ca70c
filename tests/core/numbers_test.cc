// Tensor lists and their sums, running statistics, random streams and schedules.
#include <bit>
#include <cmath>
#include <limits>
#include <ranges>
#include <set>
#include <vector>

#include "core/manifest_proto.h"
#include "core/moments.h"
#include "core/schedule.h"
#include "core/sha256.h"
#include "core/shard_sum.h"
#include "tests/core/job/jobs.h"
#include "tests/core/lists.h"

namespace eligo {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Optional;
using ::testing::Pointwise;

TensorInfo Weight() { return {.name = "weight", .shape = {1, 2}}; }
TensorInfo Bias() { return {.name = "bias", .shape = {1}}; }
TensorInfo UnsetWeight() { return {.name = "weight", .shape = {1, 2}, .unset = true}; }
TensorInfo UnsetBias() { return {.name = "bias", .shape = {1}, .unset = true}; }

template <typename Real>
class Lists : public testing::Test {};
using Reals = testing::Types<float, double>;
TYPED_TEST_SUITE(Lists, Reals);

TYPED_TEST(Lists, ScaleDecayAndAddAndLeaveTheirCopiesAlone) {
  using Real = TypeParam;
  const TensorList original = ListOf<Real>({Weight(), Bias()}, {2, 4, -4});
  EXPECT_EQ(original.Norm(), 6);
  EXPECT_THAT(ValuesOf<Real>(original.ZerosLike()), ElementsAre(0, 0, 0));

  TensorList list = original;
  EXPECT_EQ(list.Bytes(0).data(), original.Bytes(0).data());
  ASSERT_OK(list.DecayAndAdd(0.5, ListOf<Real>({Weight(), Bias()}, {1, 2, 3}), 10));
  EXPECT_THAT(ValuesOf<Real>(list), ElementsAre(11, 22, 28));
  list.Scale(-2);
  EXPECT_THAT(ValuesOf<Real>(list), ElementsAre(-22, -44, -56));
  EXPECT_THAT(ValuesOf<Real>(original), ElementsAre(2, 4, -4));
}

TYPED_TEST(Lists, TakeAnUnsetSlotForAbsentAndNotForZero) {
  using Real = TypeParam;
  TensorList list = ListOf<Real>({UnsetWeight(), Bias()}, {8});
  ASSERT_OK(list.Add(list.ZerosLike()));
  EXPECT_TRUE(list.manifest()[0].unset);
  EXPECT_THAT(list.Values<Real>(0), IsEmpty());
  EXPECT_EQ(list.buffer().size(), sizeof(Real));

  ASSERT_OK(list.DecayAndAdd(0.5, ListOf<Real>({Weight(), UnsetBias()}, {1, 2}), 3));
  EXPECT_FALSE(list.manifest()[0].unset);
  EXPECT_THAT(ValuesOf<Real>(list), ElementsAre(3, 6, 4));
}

TYPED_TEST(Lists, NameTheTensorThatDiffersAndChangeNothing) {
  using Real = TypeParam;
  TensorList list = ListOf<Real>({Weight(), Bias()}, {1, 2, 3});
  EXPECT_THAT(list.Add(ListOf<Real>({Weight(), {"bias", {2}}}, {1, 1, 1, 1})),
              FailsWith(R"(has "bias" [1] where the other has "bias" [2])"));
  EXPECT_THAT(list.Add(ListOf<Real>({Bias(), Weight()}, {1, 1, 1})),
              FailsWith(R"(has "weight" [1, 2] where the other has "bias" [1])"));
  EXPECT_THAT(list.Add(ListOf<Real>({Weight()}, {1, 1})),
              FailsWith(R"(has "bias" [1] where the other has nothing)"));
  using Other = std::conditional_t<sizeof(Real) == 4, double, float>;
  EXPECT_THAT(list.Add(ListOf<Other>({Weight(), Bias()}, {1, 1, 1})), FailsWith("float64"));
  EXPECT_THAT(ValuesOf<Real>(list), ElementsAre(1, 2, 3));
}

TYPED_TEST(Lists, HaveTheNormOfAPlainLoopAtAnyLength) {
  RandomStream random = TestStream(1);
  for (int64_t length = 1; length < 100; ++length) {
    const TensorList list = NormalList<TypeParam>({{"x", {length}}}, random);
    double sum = 0;
    for (const double value : ValuesOf<TypeParam>(list)) sum += value * value;
    ASSERT_NEAR(list.Norm(), std::sqrt(sum), 1e-13) << length;
  }
}

TYPED_TEST(Lists, FindTheFirstValueThatIsNotFinite) {
  using Real = TypeParam;
  using Limits = std::numeric_limits<Real>;
  const auto find = [](const std::vector<Real>& values) {
    return ListOf<Real>({Bias(), Weight()}, values).FindNonFinite();
  };
  EXPECT_EQ(find({Limits::max(), Limits::denorm_min(), 0}), std::nullopt);
  EXPECT_THAT(find({1, 2, Limits::quiet_NaN()}), Optional(std::string("weight[1] is nan")));
  EXPECT_THAT(find({-Limits::infinity(), 2, Limits::quiet_NaN()}),
              Optional(std::string("bias[0] is -inf")));
}

TEST(Manifest, RefusesRepeatedNamesEmptyShapesAndTooManyValues) {
  const auto create = [](std::vector<TensorInfo> tensors) {
    return Manifest::Create(DataType::kFloat32, std::move(tensors));
  };
  EXPECT_THAT(create({Bias(), Bias()}), FailsWith(R"(two tensors are named "bias")"));
  EXPECT_THAT(create({{"x", {3, 0}}}), FailsWith(R"("x" has the shape [3, 0])"));
  EXPECT_OK(create({{"x", {kMaxParameters}}}));
  EXPECT_THAT(create({{"x", {kMaxParameters}}, Bias()}), FailsWith(R"("bias" [1] takes)"));
  EXPECT_THAT(create({{"x", {int64_t{1} << 32, int64_t{1} << 32}}}), FailsWith("past the limit"));
  EXPECT_THAT(TensorList::FromBuffer(*create({Bias()}), Buffer::Zeros(8)), FailsWith("8 bytes"));
}

TEST(Manifest, ComesBackFromTheWire) {
  const Manifest manifest = *Manifest::Create(
      DataType::kFloat64, {UnsetWeight(), {.name = "v", .shape = {3}, .critic_only = true}});
  EXPECT_EQ(FromProto(ToProto(manifest)).value(), manifest);
  EXPECT_THAT(FromProto({}), FailsWith("neither float32 nor float64"));
}

TEST(HashTensors, CoversTheBytesInNameOrder) {
  EXPECT_EQ(Sha256().Add("a").Add("bc").Finish(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  const TensorList sorted = ListOf<float>({Bias(), Weight()}, {3, 1, 2});
  EXPECT_EQ(HashTensors(ListOf<float>({Weight(), Bias()}, {1, 2, 3})),
            Sha256().Add(sorted.buffer().bytes()).Finish());
}

TEST(Subtrees, AreTheLargestThatTheShardsFill) {
  using Trees = std::vector<Subtree>;
  EXPECT_EQ(Subtrees(std::vector{0, 1, 2, 3, 4, 5, 6}, 7), (Trees{{0, 7}}));
  EXPECT_EQ(Subtrees(std::vector{1, 2, 3, 4, 5, 6}, 7), (Trees{{1, 1}, {2, 2}, {4, 3}}));
  EXPECT_EQ(Subtrees(std::vector{0, 1, 2, 4, 5}, 7), (Trees{{0, 2}, {2, 1}, {4, 2}}));
}

// The definition: the left child holds the largest power of two that is less than the count.
TensorList TreeSum(std::span<const TensorList> lists) {
  if (lists.size() == 1) return lists.front();
  const size_t left = std::bit_floor(lists.size() - 1);
  TensorList sum = TreeSum(lists.first(left));
  EXPECT_OK(sum.Add(TreeSum(lists.subspan(left))));
  return sum;
}

// Deals the shards to workers at random. Each adds its own, and all arrive in any order.
std::vector<TensorList> SumOnWorkers(const std::vector<TensorList>& gradients, size_t workers,
                                     RandomStream& random) {
  const auto total = static_cast<int>(gradients.size());
  const auto shuffle = [&](auto& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[random.Bits32() % i]);
  };
  std::vector<std::vector<int>> dealt(workers);
  for (size_t worker = 0; const int shard : std::views::iota(0, total)) {
    if (random.Bits32() % 3 == 0) worker = random.Bits32() % workers;
    dealt[worker].push_back(shard);
  }
  std::vector<std::pair<Subtree, TensorList>> sent;
  for (std::vector<int>& shards : dealt) {
    const std::vector<Subtree> subtrees = Subtrees(shards, total);
    shuffle(shards);
    ShardSum own(total);
    for (const int shard : shards) EXPECT_OK(own.Add({shard, 1}, gradients[shard]));
    const std::vector<TensorList> sums = own.Take();
    EXPECT_EQ(sums.size(), subtrees.size());
    for (size_t i = 0; i < sums.size(); ++i) sent.emplace_back(subtrees.at(i), sums[i]);
  }
  shuffle(sent);
  ShardSum whole(total);
  for (const auto& [subtree, sum] : sent) EXPECT_OK(whole.Add(subtree, sum));
  return whole.Take();
}

TEST(ShardSum, HasTheSameBitsHoweverShardsAreDealtAndArrive) {
  int unlike_a_running_sum = 0;
  for (int seed = 0; seed < 400; ++seed) {
    RandomStream random = TestStream(seed);
    std::vector<TensorList> gradients(1 + seed % 40);
    for (TensorList& gradient : gradients) gradient = NormalList<float>({{"x", {16}}}, random);
    const TensorList expected = TreeSum(gradients);

    const std::vector<TensorList> sums = SumOnWorkers(gradients, 1 + seed % 7, random);
    ASSERT_EQ(sums.size(), 1) << seed;
    ASSERT_EQ(sums[0].buffer(), expected.buffer()) << seed;

    TensorList running = expected.ZerosLike();
    for (const TensorList& gradient : gradients) ASSERT_OK(running.Add(gradient));
    unlike_a_running_sum += running.buffer() == expected.buffer() ? 0 : 1;
  }
  EXPECT_GT(unlike_a_running_sum, 300);  // So the order does show in these numbers.
}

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
