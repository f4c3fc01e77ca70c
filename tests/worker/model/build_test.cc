// The three forms, the builder's rules, initial weights and descriptions.
#include "worker/model/build.h"

#include <cmath>
#include <string>
#include <vector>

#include "tests/support/status.h"
#include "tests/worker/model/models.h"
#include "worker/model/describe.h"
#include "worker/model/initial_weights.h"
#include "worker/network/trace_layout.h"

namespace eligo {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

std::vector<std::string> Tensors(const Manifest& manifest) {
  std::vector<std::string> tensors;
  for (const TensorInfo& tensor : manifest.tensors()) {
    tensors.push_back(absl::StrCat(tensor.name, " ", ShapeToString(tensor.shape),
                                   tensor.unset ? " unset" : "",
                                   tensor.critic_only ? " critic" : ""));
  }
  return tensors;
}

// Without the observation and the output layers.
std::vector<std::string> Names(const Graph& graph) {
  std::vector<std::string> names;
  for (const Node& node : std::span(graph.nodes).subspan(1)) {
    if (node.name.find(".output") == std::string::npos) names.push_back(node.name);
  }
  return names;
}

TEST(MinGru, StartsItsGatesEvenlyFromTwoStepsToItsHorizon) {
  ASSERT_OK_AND_ASSIGN(
      const Graph graph,
      BuildNodes("{name: out, inputs: [observation], min_gru: {size: 3, horizon: 100}}"));
  EXPECT_THAT(Tensors(graph.parameters),
              AllOf(Contains("out.weight [6, 4]"), Contains("out.bias [6]")));
  const TensorList parameters = InitialParameters(graph, 1);
  EXPECT_THAT(
      parameters.Values<float>(graph.parameters.Find("out.bias").value()),
      testing::Pointwise(testing::FloatEq(), {0.0F, -2.3025851F, -4.6051702F, 0.0F, 0.0F, 0.0F}));
}

TEST(Forms, MlpNamesItsLinearLayersByCount) {
  ASSERT_OK_AND_ASSIGN(const Graph graph,
                       BuildModel("{mlp: {hidden: [8]}}", ContinuousTask({2, 3})));
  EXPECT_THAT(Tensors(graph.parameters),
              ElementsAre("actor.0.weight [8, 6]", "actor.0.bias [8]", "actor.1.weight [2, 8]",
                          "actor.1.bias [2]", "critic.0.weight [8, 6] critic",
                          "critic.0.bias [8] critic", "critic.1.weight [1, 8] critic",
                          "critic.1.bias [1] critic", "actor.log_std [2]"));
  EXPECT_EQ(graph.policy_size(), 4);
}

TEST(Forms, LayersAreNamedByPositionAndShareTheirTrunk) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel(R"(
  layers:
    shared:
      - permute: {axes: [2, 0, 1]}
      - conv2d: {channels: 16, kernel: [3, 3]}
      - relu
      - flatten
    actor: [{linear: {size: 128}}, layer_norm, relu]
    critic: [{linear: {size: 128}}, layer_norm, relu])",
                                                     DiscreteTask({10, 10, 4}, {2, 3})));
  EXPECT_THAT(
      Tensors(graph.parameters),
      AllOf(Contains("shared.1.weight [16, 4, 3, 3]"), Contains("actor.0.weight [128, 1024]"),
            Contains("critic.1.bias [128] critic"), Contains("actor.3.weight [5, 128]")));
  EXPECT_THAT(graph.nodes[2].feeds, Each(true));
}

TEST(Forms, ALayerMayNameItsInputs) {
  ASSERT_OK_AND_ASSIGN(
      const Graph graph,
      BuildModel(
          "{layers: {shared: [{linear: {size: 4}}, {inputs: [observation, shared.0], add: {}}]}}",
          DiscreteTask({4}, {2})));
  EXPECT_THAT(graph.nodes[2].inputs, ElementsAre(0, 1));
}

TEST(Forms, GraphSharesAndFreezesTensors) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel(R"(
  graph:
    nodes:
      - {name: halves, inputs: [observation], split: {axis: 1, count: 2}}
      - {name: left, inputs: ["halves:0"], conv1d: {channels: 8, kernel: 3, stride: 1}}
      - {name: right, inputs: ["halves:1"], conv1d: {channels: 8, kernel: 3}, parameters: left}
      - {name: both, inputs: [left, right], weighted_sum: {weights: [0.5, 0.5]}}
      - {name: flat, inputs: [both], flatten: {}}
      - {name: features, inputs: [flat], linear: {size: 32}, frozen: true}
    actor: features
    critic: flat)",
                                                     DiscreteTask({6, 4}, {3})));
  EXPECT_THAT(Tensors(graph.gradient),
              ElementsAre("left.weight [8, 6]", "left.bias [8]", "features.weight [32, 32] unset",
                          "features.bias [32] unset", "actor.output.weight [3, 32]",
                          "actor.output.bias [3]", "critic.output.weight [1, 32] critic",
                          "critic.output.bias [1] critic"));
}

TEST(Forms, WithoutOutputLayersTheHeadsMustFitTheTask) {
  constexpr std::string_view kModel =
      R"({graph: {output_layers: false, actor: a, critic: c, nodes: [
      {name: a, inputs: [observation], linear: {size: 1}}, {name: c, inputs: [a], mean: {}}]}})";
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel(kModel, DiscreteTask({3, 8}, {3})));
  EXPECT_THAT(Tensors(graph.parameters), ElementsAre("a.weight [1, 8]", "a.bias [1]"));
  EXPECT_THAT(graph.nodes[graph.value].shape, ElementsAre(1));
  EXPECT_THAT(
      BuildModel(kModel, DiscreteTask({3, 8}, {4})),
      FailsWith(R"("a": without output layers the actor needs 4 values from it, but got [3, 1])"));
}

TEST(Builder, NamesTheNodeWhatItGotAndWhatItNeeds) {
  EXPECT_THAT(BuildNodes("{name: out, inputs: [observation], conv2d: {channels: 2, kernel: 1}}"),
              FailsWith(R"(model: node "out": conv2d needs an input of shape )"
                        "[channels, height, width], but got [4]"));
}

TEST(Builder, NamesACycle) {
  EXPECT_THAT(BuildNodes(R"({name: out, inputs: [a], relu: {}}, {name: a, inputs: [b], relu: {}},
                            {name: b, inputs: [observation, a], add: {}})"),
              FailsWith(R"(node "a": it depends on itself through the cycle "a" <- "b" <- "a")"));
}

TEST(Builder, NamesAnUnknownInputAndTheNearestNode) {
  EXPECT_THAT(BuildNodes("{name: out, inputs: [obsevation], relu: {}}"),
              FailsWith(R"(node "out": unknown input: no node is named "obsevation"; )"
                        R"(did you mean "observation"?)"));
  EXPECT_THAT(BuildNodes(""), FailsWith(R"(graph.actor: no node is named "out")"));
}

TEST(Builder, RefusesNamesThatAreMissingTakenOrAmbiguous) {
  const auto named = [](std::string_view name) {
    return BuildNodes(absl::StrCat("{name: out, inputs: [observation], relu: {}}, {name: \"", name,
                                   "\", inputs: [out], relu: {}}"));
  };
  EXPECT_THAT(named(""), FailsWith("graph.nodes[1] needs a name"));
  EXPECT_THAT(named("a:0"), FailsWith("may not hold a colon"));
  EXPECT_THAT(named(std::string(201, 'a')), FailsWith("limit of 200"));
  for (const char* name : {"out", "observation", "actor.output"}) {
    EXPECT_THAT(named(name), FailsWith("the name is taken"));
  }
}

TEST(Builder, TypesResultsAsTensorsListsAndTuples) {
  const auto pick = [](std::string_view out) {
    return BuildNodes(absl::StrCat(R"({name: list, inputs: [observation], split: {count: 2}},
                                      {name: tuple, inputs: [observation], split: {sizes: [1, 3]}},
                                      {name: out, )",
                                   out, "}"));
  };
  EXPECT_THAT(pick(R"(inputs: ["tuple:1"], relu: {})")->nodes[2].shape, ElementsAre(3));
  EXPECT_THAT(pick("inputs: [tuple, list], concat: {}")->nodes[5].shape, ElementsAre(8));
  EXPECT_THAT(pick("inputs: [list], relu: {}"),
              FailsWith(R"("list" gives a list of 2; pick one, as in "list:0")"));
  EXPECT_THAT(pick("inputs: [tuple], relu: {}"), FailsWith("gives a tuple of 2"));
  EXPECT_THAT(pick(R"(inputs: ["list:2"], relu: {})"), FailsWith("last result is 1"));
  EXPECT_THAT(pick(R"(inputs: ["list:x"], relu: {})"), FailsWith("needs an index from 0"));
  EXPECT_THAT(pick(R"(inputs: ["observation:0"], relu: {})"), FailsWith("only a Dict or a Tuple"));
}

TEST(Builder, GivesEachNameAndLengthOfListsThatBelongTogether) {
  EXPECT_THAT(BuildNodes(R"({name: parts, inputs: [observation], split: {count: 4}},
                            {name: out, inputs: [parts], weighted_sum: {weights: [1, 2, 3]}})"),
              FailsWith(R"(node "out": weighted_sum needs lists of equal length, )"
                        "but `inputs` has 4 and `weights` has 3"));
}

TEST(Builder, MergesPureOperationsButNeverThoseWithTensors) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildNodes(R"(
      {name: a, inputs: [observation], tanh: {}}, {name: b, inputs: [observation], tanh: {}},
      {name: c, inputs: [a], sum: {}}, {name: d, inputs: [b], sum: {}},
      {name: e, inputs: [b], sum: {keep_axes: true}},
      {name: f, inputs: [a], linear: {size: 4}}, {name: g, inputs: [a], linear: {size: 4}},
      {name: out, inputs: [c, d, e, f, g], add: {}})"));
  EXPECT_THAT(Names(graph), ElementsAre("a", "c", "e", "f", "g", "out"));
  EXPECT_NE(graph.nodes[4].weight, graph.nodes[5].weight);
}

TEST(Builder, RunsOnlyWhatAnOutputNeedsInTheOrderOfTheData) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildNodes(R"(
      {name: out, inputs: ["parts:1"], relu: {}}, {name: unused, inputs: [out], tanh: {}},
      {name: parts, inputs: [observation], split: {count: 4}})"));
  EXPECT_THAT(Names(graph), ElementsAre("parts:1", "out"));
}

TEST(Builder, GivesFrozenAndUnreachedTensorsNoGradientAndNoTrace) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildNodes(R"(
      {name: out, inputs: [observation], linear: {size: 2}, frozen: true},
      {name: unused, inputs: [out], linear: {size: 100}})"));
  EXPECT_THAT(Tensors(graph.gradient),
              AllOf(Contains("out.weight [2, 4] unset"), Contains("unused.weight [100, 2] unset")));
  constexpr int kOutputLayers = (2 + 1) * (3 + 1);
  EXPECT_EQ(graph.gradient.bytes(), kOutputLayers * sizeof(float));
  EXPECT_EQ(TraceLayout(graph, /*carried=*/true, /*equal_decay=*/false).size, kOutputLayers);
  EXPECT_EQ(graph.parameters.total_size(), kOutputLayers + 10 + 300);
}

TEST(Builder, SharesTensorsOnlyBetweenLikeOperations) {
  const auto share = [](std::string_view first) {
    return BuildNodes(absl::StrCat("{name: out, inputs: [first], linear: {size: 4}}, ",
                                   "{name: first, inputs: [observation], ", first, "}"));
  };
  ASSERT_OK_AND_ASSIGN(const Graph graph, share("linear: {size: 4}, parameters: out"));
  EXPECT_EQ(graph.nodes[1].weight, graph.nodes[2].weight);
  EXPECT_EQ(graph.parameters[graph.nodes[1].weight].name, "out.weight");
  EXPECT_THAT(share("linear: {size: 5}, parameters: out"), FailsWith("the weight [5, 4]"));
  EXPECT_THAT(share("linear: {size: 4, bias: false}, parameters: out"), FailsWith("and no bias"));
  EXPECT_THAT(share("layer_norm: {}, parameters: out"), FailsWith("is not a layer_norm"));
  EXPECT_THAT(share("linear: {size: 4}, parameters: first"), FailsWith("which owns none"));
  EXPECT_THAT(share("linear: {size: 4}, parameters: other"), FailsWith("no node with tensors"));
  EXPECT_THAT(share("linear: {size: 4}, parameters: out, frozen: true"),
              FailsWith("only that node can freeze them"));
  EXPECT_THAT(share("relu: {}, parameters: out"), FailsWith("has no tensors to share"));
  EXPECT_THAT(share("relu: {}, frozen: true"), FailsWith("has no tensors to freeze"));
}

TEST(Builder, TakesAChainOfTheMostNodesAndRefusesOneMore) {
  v1::ModelSpec model;
  for (int i = 0; i < 4096; ++i) model.mutable_layers()->add_shared()->mutable_relu();
  EXPECT_OK(BuildGraph(model, DiscreteTask({4}, {2}), DataType::kFloat32));
  model.mutable_layers()->add_actor()->mutable_relu();
  EXPECT_THAT(BuildGraph(model, DiscreteTask({4}, {2}), DataType::kFloat32),
              FailsWith("4097 nodes, past the limit of 4096"));
}

TEST(Builder, RefusesTasksAndWidthsPastTheLimits) {
  EXPECT_THAT(BuildModel("{mlp: {hidden: [20000, 20000]}}", DiscreteTask({4}, {2})),
              FailsWith(R"("actor.1.weight" [20000, 20000] takes the model past the limit)"));
  EXPECT_THAT(BuildModel("{}", DiscreteTask({1LL << 40, 1LL << 40}, {2})),
              FailsWith("the observation has"));
  EXPECT_THAT(BuildModel("{}", DiscreteTask({4}, {2147483647, 2147483647})),
              FailsWith("the task's actions need"));
  EXPECT_THAT(BuildModel("{}", DiscreteTask({0}, {2})), FailsWith("empty observation"));
}

double MeanSquare(const TensorList& list, std::string_view name) {
  const std::span<const float> values = list.Values<float>(list.manifest().Find(name).value());
  double sum = 0;
  for (const float value : values) sum += value * value;
  return sum / values.size();
}

TEST(InitialWeights, HaveTheVarianceOfTheirPlaceOverTheirFanIn) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel(R"({input_variance: 3, layers: {shared: [
      tanh, {conv1d: {channels: 500, kernel: 2}}, layer_norm, {linear: {size: 2000}}]}})",
                                                     ContinuousTask({2, 10})));
  const TensorList weights = InitialParameters(graph, 1);
  EXPECT_NEAR(MeanSquare(weights, "shared.1.weight") * 20, 3, 0.2);
  EXPECT_NEAR(MeanSquare(weights, "shared.3.weight") * 500, 1, 0.01);
  EXPECT_NEAR(MeanSquare(weights, "actor.0.weight") * 2000, 1e-4, 1e-5);
  EXPECT_NEAR(MeanSquare(weights, "critic.0.weight") * 2000, 1, 0.15);
  EXPECT_EQ(MeanSquare(weights, "shared.2.weight"), 1);
  for (const char* name : {"shared.1.bias", "shared.2.bias", "actor.0.bias"}) {
    EXPECT_EQ(MeanSquare(weights, name), 0) << name;
  }
}

TEST(InitialWeights, HaveLessNoiseInEachOfManyActionsUnlessTheJobSetsIt) {
  const auto deviation = [](std::string_view model, int actions) {
    v1::Task task = ContinuousTask({2});
    task.mutable_continuous()->mutable_low()->Resize(actions, -1);
    task.mutable_continuous()->mutable_high()->Resize(actions, 1);
    const TensorList weights = InitialParameters(BuildModel(model, task).value(), 1);
    return std::exp(weights.Values<float>(weights.manifest().Find("actor.log_std").value())[0]);
  };
  EXPECT_NEAR(deviation("{}", 1), 0.6065, 1e-4);
  EXPECT_NEAR(deviation("{}", 3), 0.6065, 1e-4);
  EXPECT_NEAR(deviation("{}", 12), 0.6065 / 2, 1e-4);
  EXPECT_EQ(deviation("{log_std: 0}", 12), 1);
}

TEST(InitialWeights, DependOnTheSeedAndDifferBetweenTensors) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildModel("{}", DiscreteTask({4}, {2})));
  const TensorList weights = InitialParameters(graph, 1);
  EXPECT_EQ(weights.buffer(), InitialParameters(graph, 1).buffer());
  EXPECT_NE(weights.buffer(), InitialParameters(graph, 2).buffer());
  EXPECT_NE(MeanSquare(weights, "actor.0.weight"), MeanSquare(weights, "critic.0.weight"));
}

TEST(Describe, CountsSharedTensorsOnce) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildNodes(R"(
      {name: a, inputs: [observation], linear: {size: 4}, frozen: true},
      {name: out, inputs: [a], linear: {size: 4}, parameters: a})"));
  std::vector<std::string> rows;
  for (const NodeSummary& row : SummarizeNodes(graph)) {
    rows.push_back(absl::StrCat(row.name, " ", row.kind, " ", ShapeToString(row.shape), " ",
                                row.heads, " ", row.parameters, row.frozen ? " frozen" : ""));
  }
  EXPECT_THAT(rows, ElementsAre("observation observation [4] both 0", "a linear [4] both 20 frozen",
                                "out linear [4] both 0 frozen", "actor.output linear [3] actor 15",
                                "critic.output linear [1] critic 5"));
}

TEST(Describe, KeepsNamesAsTextInDot) {
  ASSERT_OK_AND_ASSIGN(const Graph graph, BuildNodes(R"(
      {name: &odd "a\"];\\N\n&lt;", inputs: [observation], relu: {}},
      {name: out, inputs: [*odd], tanh: {}})"));
  EXPECT_THAT(ToDot(graph), AllOf(HasSubstr(R"(n1 [label="a\"];\\N\\x0a&amp;lt;\nrelu [4]"];)"),
                                  HasSubstr("n1 -> n2;"), HasSubstr("n3 -> policy;"),
                                  Not(HasSubstr("n3 -> value;"))));
}

}  // namespace
}  // namespace eligo
