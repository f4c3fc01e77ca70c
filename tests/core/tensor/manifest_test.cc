#include "core/tensor/manifest.h"

#include <vector>

#include "core/tensor/manifest_proto.h"
#include "tests/core/lists.h"
#include "tests/support/status.h"

namespace eligo {
namespace {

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

}  // namespace
}  // namespace eligo
