// Choosing a backend, and what each promises apart from the learning rule.
#include "worker/algorithms/prepare.h"

#include <filesystem>
#include <limits>
#include <string>
#include <thread>
#include <vector>

#include "core/base/random.h"
#include "tests/support/status.h"
#include "tests/worker/algorithms/scripted_environment.h"
#include "worker/backends/choice.h"
#include "worker/model/build.h"
#include "worker/network/network.h"

namespace eligo {
namespace {

using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

auto Prepared(const std::vector<std::string>& overrides, const char* device = "cpu") {
  return PrepareJob(TestJob(overrides), device, Scripted());
}

constexpr char kResidual[] =
    "model={layers: {shared: [relu, {name: skip, inputs: [observation, shared.0], multiply: {}}]}}";

TEST(PrepareJob, TakesSimdWhereItCanAndSaysWhyNot) {
  EXPECT_EQ(Prepared({}).value()->blueprint().backend(), "simd");
  EXPECT_EQ(Prepared({kResidual}).value()->blueprint().backend(), "simd");
  EXPECT_THAT(SetupOf(TestJob({"execution.precision=float64"}), "cpu", Scripted()).backend.reason,
              HasSubstr("float32"));
  EXPECT_THAT(SetupOf(TestJob({}), "cuda:0", Scripted()).backend.reason,
              HasSubstr("does not run on cuda:0"));
}

TEST(PrepareJob, TellsAJobThatRunsNowhereFromOneThatCannotRunHere) {
  EXPECT_TRUE(absl::IsInvalidArgument(
      Prepared({"model.layers={shared: [{conv2d: {channels: 1, kernel: 1}}]}"}).status()));
  EXPECT_TRUE(absl::IsFailedPrecondition(Prepared({"execution.backend=simd"}, "cuda:0").status()));
}

TEST(PrepareJob, EstimatesTheLargestJobWithoutOverflow) {
  for (const char* backend : {"simd", "torch"}) {
    ASSERT_OK_AND_ASSIGN(
        const auto prepared,
        Prepared({"rollout={shards: 4096, envs_per_shard: 1048576, steps: 65536}",
                  "model.mlp.hidden=[11000, 11000]", absl::StrCat("execution.backend=", backend)}));
    const v1::Blueprint& blueprint = prepared->blueprint();
    for (const int64_t bytes : {blueprint.shard_memory_bytes(), blueprint.shard_state_bytes()}) {
      EXPECT_GT(bytes, int64_t{1} << 48);
      EXPECT_LT(bytes, std::numeric_limits<int64_t>::max() / 4096);
    }
  }
}

TEST(PrepareJob, EstimatesTheSavedStateClosely) {
  ASSERT_OK_AND_ASSIGN(const auto prepared, PrepareJob(TestJob({"env={builtin: CartPole-v1}"})));
  const double bytes = prepared->StartShard(0, {}).value()->Save(nullptr)->size();
  EXPECT_NEAR(prepared->blueprint().shard_state_bytes(), bytes, 0.05 * bytes);
}

TEST(TorchBackend, StartsNoThreadWhicheverThreadCallsIt) {
  const auto threads = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
  };
  ASSERT_OK_AND_ASSIGN(const auto prepared,
                       Prepared({"execution.backend=torch", "model.mlp.hidden=[300, 300]",
                                 "rollout={envs_per_shard: 16, steps: 16}"}));
  ASSERT_OK_AND_ASSIGN(const auto shard, prepared->StartShard(0, {}));
  std::thread([&] {
    const auto before = threads();
    EXPECT_OK(shard->Run({.weights = prepared->InitialWeights({}).value()}));
    EXPECT_LE(threads(), before);
  }).join();
}

TEST(TorchBackend, ReportsADeviceThatItLacks) {
  EXPECT_THAT(Prepared({}, "abacus").value()->StartShard(0, {}),
              FailsWith("shard 0: the torch backend failed: "));
}

TEST(TorchBackend, NamesTheNodeWhoseBackwardPassThrowsAndWritesNoGradient) {
  Graph graph = SetupOf(TestJob({}), "cpu", Scripted()).graph;
  // No valid graph fails, so this one claims an output too few. Only the backward pass relies on
  // it.
  graph.nodes[graph.policy.front()].shape = {2};
  ASSERT_OK_AND_ASSIGN(const auto backend, BackendChoice{}.MakeNetwork<float>(graph, {}));
  std::vector<float> three(3, 1);
  std::vector<float> one(1, 1);
  ASSERT_OK(backend->SetParameters(TensorList::Zeros(graph.parameters)));
  ASSERT_OK(backend->Act(0, three, {}, three));
  ASSERT_OK(backend->BatchValues(one));
  one = {1};
  TensorList gradient = TensorList::Zeros(graph.gradient);
  EXPECT_THAT(backend->Backward({three, one}, gradient),
              FailsWith(R"(the torch backend failed in node "actor.2": )"));
  EXPECT_EQ(gradient.Norm(), 0);
}

// Runs one layer with random tensors on one random input. The parameter chooses simd.
class Convolution : public testing::TestWithParam<bool> {
 protected:
  void Run(std::string_view layer, const Shape& input, const Shape& output) {
    const v1::JobSpec job = TestJob(
        {absl::StrCat("model={graph: {output_layers: false, actor: conv, critic: value, nodes: [",
                      "{name: conv, inputs: [observation], ", layer, "},",
                      "{name: flat, inputs: [observation], flatten: {}},",
                      "{name: value, inputs: [flat], linear: {size: 1}}]}}")});
    actual_.resize(ElementCount(output));
    ASSERT_OK_AND_ASSIGN(
        const Graph graph,
        BuildGraph(job.model(), DiscreteTask(input, {static_cast<int>(actual_.size())}),
                   DataType::kFloat32));
    RandomStream random(1, Purpose::kDynamics, 0, 0);
    parameters_ = TensorList::Zeros(graph.parameters);
    for (float& value : parameters_.MutableValues<float>()) value = random.Normal();
    x_.resize(ElementCount(input));
    for (float& value : x_) value = random.Normal();
    ASSERT_OK_AND_ASSIGN(const auto backend,
                         BackendChoice{.simd = GetParam()}.MakeNetwork<float>(graph, {}));
    ASSERT_OK(backend->SetParameters(parameters_));
    ASSERT_OK(backend->Act(0, x_, {}, actual_));
  }

  float X(int i) const { return x_.at(i); }
  float Weight(int i) const { return parameters_.Values<float>(0)[i]; }
  float Bias(int i) const { return parameters_.Values<float>(1)[i]; }
  void Expect(const std::vector<float>& y) const {
    EXPECT_THAT(actual_, Pointwise(FloatNear(1e-5), y));
  }

 private:
  std::vector<float> x_;
  TensorList parameters_;
  std::vector<float> actual_;
};

TEST_P(Convolution, Conv1dMatchesPlainLoops) {
  ASSERT_NO_FATAL_FAILURE(Run("conv1d: {channels: 5, kernel: 3, stride: 2}", {10, 4}, {4, 5}));
  std::vector<float> y;
  for (int frame = 0; frame < 4; ++frame) {
    for (int out = 0; out < 5; ++out) {
      float& sum = y.emplace_back(Bias(out));
      for (int k = 0; k < 3; ++k) {
        for (int f = 0; f < 4; ++f)
          sum += Weight((out * 3 + k) * 4 + f) * X((frame * 2 + k) * 4 + f);
      }
    }
  }
  Expect(y);
}

TEST_P(Convolution, RowConvMatchesPlainLoops) {
  ASSERT_NO_FATAL_FAILURE(Run("row_conv: {kernel: 3, stride: 2, padding: 2}", {8, 4}, {5, 4}));
  std::vector<float> y;
  for (int frame = 0; frame < 5; ++frame) {
    for (int f = 0; f < 4; ++f) {
      float& sum = y.emplace_back(Bias(f));
      for (int k = 0; k < 3; ++k) {
        const int time = frame * 2 + k - 2;
        if (time >= 0 && time < 8) sum += Weight(f * 3 + k) * X(time * 4 + f);
      }
    }
  }
  Expect(y);
}

TEST_P(Convolution, Conv2dMatchesPlainLoops) {
  struct Case {
    std::string_view attributes;
    int row_stride, top, left, height, width;
  };
  // Three 4×3 kernels on two 7×5 planes.
  for (const Case& c : {Case{"stride: [2, 1], padding: [1, 2]", 2, 1, 2, 3, 7},
                        Case{"padding: same", 1, 1, 1, 7, 5}}) {
    ASSERT_NO_FATAL_FAILURE(
        Run(absl::StrCat("conv2d: {channels: 3, kernel: [4, 3], ", c.attributes, "}"), {2, 7, 5},
            {3, c.height, c.width}));
    std::vector<float> y;
    for (int out = 0; out < 3; ++out) {
      for (int place = 0; place < c.height * c.width; ++place) {
        float& sum = y.emplace_back(Bias(out));
        for (int tap = 0; tap < 2 * 4 * 3; ++tap) {
          const int row = place / c.width * c.row_stride + tap / 3 % 4 - c.top;
          const int column = place % c.width + tap % 3 - c.left;
          if (row < 0 || row >= 7 || column < 0 || column >= 5) continue;
          sum += Weight(out * 24 + tap) * X((tap / 12 * 7 + row) * 5 + column);
        }
      }
    }
    Expect(y);
  }
}

INSTANTIATE_TEST_SUITE_P(Backends, Convolution, testing::Bool(),
                         [](const auto& info) { return info.param ? "simd" : "torch"; });

}  // namespace
}  // namespace eligo
