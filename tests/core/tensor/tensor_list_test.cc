#include "core/tensor/tensor_list.h"

#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Optional;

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

TYPED_TEST(Lists, TakeAnUnsetEntryForAbsentAndNotForZero) {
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

}  // namespace
}  // namespace eligo
