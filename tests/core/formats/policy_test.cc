#include "core/formats/policy.h"

#include <limits>
#include <string>
#include <vector>

#include "core/base/files.h"
#include "core/formats/safetensors.h"
#include "tests/core/formats/safetensors_file.h"
#include "tests/core/job/jobs.h"
#include "tests/core/lists.h"
#include "tests/support/status.h"
#include "tests/support/temporary_folder.h"

namespace eligo {
namespace {

using ::testing::ElementsAre;

class PolicyFile : public testing::Test {
 protected:
  PolicyFile() {
    policy.task.add_observation_shape(2);
    policy.task.mutable_continuous()->add_low(-std::numeric_limits<float>::infinity());
    policy.task.mutable_continuous()->add_high(2);
  }

  std::string Written() {
    EXPECT_OK(WritePolicy(folder_.path() / "policy", policy));
    return ReadFile(folder_.path() / "policy").value();
  }

  std::string WrittenWith(const std::string& key, const std::string& value) {
    const std::string bytes = Written();
    Safetensors file = ParseSafetensors(bytes).value();
    file.metadata[key] = value;
    EXPECT_OK(WriteSafetensors(folder_.path() / "edited", file));
    return ReadFile(folder_.path() / "edited").value();
  }

  Policy policy{.spec = JobWith("seed: 18446744073709551615"),
                .weights = {ListOf<float>({{"b", {1}}, {"w", {1, 2}}}, {1, 2, 3}),
                            {Moments::Of(std::vector<double>{1, 2, 3, 8}, 2),
                             Moments::Of(std::vector<double>{1, 7}, 1)}},
                .steps = 123,
                .mean_return = 1.0 / 3};

 private:
  TemporaryFolder folder_;
};

TEST_F(PolicyFile, KeepsEveryBitOfWeightsNormalizerBoundsAndJob) {
  ASSERT_OK_AND_ASSIGN(const Policy read, ParsePolicy(Written()));
  EXPECT_EQ(FormatJob(read.spec), FormatJob(policy.spec));
  EXPECT_EQ(read.task.SerializeAsString(), policy.task.SerializeAsString());
  EXPECT_EQ(read.weights.parameters.manifest(), policy.weights.parameters.manifest());
  EXPECT_THAT(ValuesOf<float>(read.weights.parameters), ElementsAre(1, 2, 3));
  EXPECT_THAT(read.weights.normalizer.observations.buffer().As<double>(),
              ElementsAre(2, 2, 5, 1, 9));
  EXPECT_THAT(read.weights.normalizer.returns.buffer().As<double>(), ElementsAre(2, 4, 9));
  EXPECT_EQ(read.steps, 123);
  EXPECT_EQ(read.mean_return, 1.0 / 3);
}

TEST_F(PolicyFile, AlignsEveryTensorForReadersThatMapIt) {
  const std::string bytes = Written();
  ASSERT_OK_AND_ASSIGN(const Safetensors file, ParseSafetensors(bytes));
  ASSERT_EQ(file.tensors.size(), 8);
  for (const auto& [name, tensor] : file.tensors) {
    EXPECT_EQ((tensor.bytes.data() - bytes.data()) % (tensor.type == "F64" ? 8 : 4), 0) << name;
  }
}

TEST_F(PolicyFile, IsRefusedIfForeignNewerOrNotFinite) {
  EXPECT_THAT(ParsePolicy(OneTensor("F32", "[1]", "[0,4]", "abcd")), FailsWith("model.init_from"));
  EXPECT_THAT(ParsePolicy(WrittenWith("eligo.format", "3")), FailsWith("upgrade eligo"));
  EXPECT_THAT(ParsePolicy(WrittenWith("eligo.job", "{")), FailsWith("metadata is damaged"));
  policy.weights.parameters.MutableValues<float>()[2] = std::nanf("");
  EXPECT_THAT(ParsePolicy(Written()), FailsWith("w[1] is nan"));
}

TEST_F(PolicyFile, IsRefusedWhereverItIsCut) {
  const std::string bytes = Written();
  for (size_t size = 0; size < bytes.size(); ++size) {
    ASSERT_THAT(ParsePolicy(bytes.substr(0, size)), FailsWith("not a whole safetensors file"));
  }
}

TEST_F(PolicyFile, StartsAJobOfAnotherPrecisionAndOrderButNotOfOtherShapes) {
  const std::string bytes = Written();
  const auto start = [&](std::vector<TensorInfo> tensors, int64_t observation_width = 2) {
    return ParseInitialWeights(bytes, *Manifest::Create(DataType::kFloat64, std::move(tensors)),
                               {Moments(observation_width), Moments()});
  };
  ASSERT_OK_AND_ASSIGN(const Weights weights, start({{"w", {1, 2}}, {"b", {1}}}));
  EXPECT_THAT(ValuesOf<double>(weights.parameters), ElementsAre(2, 3, 1));
  EXPECT_THAT(weights.normalizer.observations.mean(), ElementsAre(2, 5));
  EXPECT_EQ(weights.normalizer.returns.width(), 0);

  EXPECT_THAT(start({{"w", {2, 1}}}), FailsWith(R"("w" is [1, 2], and the model needs [2, 1])"));
  EXPECT_THAT(start({{"v", {3}}}), FailsWith(R"(no tensor "v" [3])"));
  EXPECT_THAT(start({{"b", {1}}}, 0), FailsWith("set normalize.observations: true"));
  EXPECT_THAT(start({{"b", {1}}}, 3), FailsWith("observations of 2 values"));
}

}  // namespace
}  // namespace eligo
