// What each operation accepts and refuses, by example and on random graphs.
#include <array>
#include <limits>
#include <string>

#include "core/base/random.h"
#include "tests/support/status.h"
#include "tests/worker/model/models.h"
#include "tests/worker/model/random_graph.h"

namespace eligo {
namespace {

using ::testing::AllOf;
using ::testing::AnyOf;

// The shape of the result, or the error.
std::string Apply(std::string_view operation, const Shape& input) {
  const absl::StatusOr<Graph> graph =
      BuildNodes(absl::StrCat("{name: other, parameter: {shape: [3, 1]}}, {name: op, ", operation,
                              operation.starts_with("inputs") ? "" : ", inputs: [observation]",
                              "}, {name: out, inputs: [op], tanh: {}}"),
                 input);
  if (!graph.ok()) return std::string(graph.status().message());
  return ShapeToString(std::ranges::find(graph->nodes, "out", &Node::name)->shape);
}

struct Example {
  std::string_view operation;
  Shape input;
  std::string_view expected;
};

TEST(Operations, GiveTheShapesOfTheirDefinitions) {
  const Example examples[] = {
      {"linear: {size: 7}", {2, 3}, "[2, 7]"},
      {"conv1d: {channels: 5, kernel: 3, stride: 2}", {8, 4}, "[3, 5]"},
      {"row_conv: {kernel: 3, stride: 2, padding: 1}", {8, 4}, "[4, 4]"},
      {"conv2d: {channels: 5, kernel: [3, 2], stride: [2, 1]}", {2, 8, 4}, "[5, 3, 3]"},
      {"conv2d: {channels: 5, kernel: 3, padding: 1}", {2, 8, 4}, "[5, 8, 4]"},
      {"conv2d: {channels: 5, kernel: 3, padding: [0, 2]}", {2, 8, 4}, "[5, 6, 6]"},
      {"conv2d: {channels: 5, kernel: [4, 9], padding: same}", {2, 8, 4}, "[5, 8, 4]"},
      {"conv2d: {channels: 5, kernel: 3, padding: valid}", {2, 8, 4}, "[5, 6, 2]"},
      {"permute: {axes: [-1, 0, 1]}", {2, 3, 4}, "[4, 2, 3]"},
      {"reshape: {shape: [-1, 8]}", {2, 3, 4}, "[3, 8]"},
      {"flatten: {}", {2, 3, 4}, "[24]"},
      {"min_gru: {size: 7}", {3}, "[10]"},
      {"sum: {axes: [0, -1]}", {2, 3, 4}, "[3]"},
      {"sum: {}", {2, 3, 4}, "[]"},
      {"mean: {axes: 1, keep_axes: true}", {2, 3, 4}, "[2, 1, 4]"},
      {"max: {axes: [-1, 0]}", {2, 3, 4}, "[3]"},
      {"softmax: {axis: 0}", {2, 3}, "[2, 3]"},
      {"slice: {axis: -1, start: 1, stop: -1}", {2, 5}, "[2, 3]"},
      {"slice: {start: -1}", {2, 5}, "[1, 5]"},
      {"max_pool2d: {kernel: 3, stride: 2, padding: 1}", {2, 8, 5}, "[2, 4, 3]"},
      {"avg_pool2d: {kernel: [2, 1]}", {2, 7, 5}, "[2, 3, 5]"},
      {"embedding: {count: 9, size: 4}", {2, 3}, "[2, 3, 4]"},
      {"inputs: [], constant: {values: [1, -.inf], shape: [2, 1]}", {4}, "[2, 1]"},
      {"inputs: [observation, other], matmul: {}", {5, 2, 3}, "[5, 2, 1]"},
      {"inputs: [other, observation, other], where: {}", {4}, "[3, 4]"},
      {"inputs: [observation, other], multiply: {}", {2, 1, 4}, "[2, 3, 4]"},
      {"inputs: [observation, other], concat: {axis: -1}", {3, 4}, "[3, 5]"},
  };
  for (const auto& [operation, input, shape] : examples) {
    EXPECT_EQ(Apply(operation, input), shape) << operation;
  }
}

TEST(Operations, SayWhyTheyRefuse) {
  const Example examples[] = {
      {"inputs: [], relu: {}", {4}, "takes one input, but got 0"},
      {"inputs: [], add: {}", {4}, "needs at least one input"},
      {"parameter: {shape: 1}", {4}, "takes no input, but got 1"},
      {"linear: {size: 1}", {}, "[..., features], but got []"},
      {"conv1d: {channels: 1, kernel: 5}", {4, 2}, "length of at least its kernel's 5, but got 4"},
      {"row_conv: {kernel: 1}", {4}, "[length, features], but got [4]"},
      {"conv2d: {channels: 1, kernel: [1, 5]}", {1, 4, 4}, "width of at least its kernel's 5"},
      {"conv2d: {channels: 1}", {1, 4, 4}, "for its kernel, but got 0 numbers"},
      {"conv2d: {channels: 1, kernel: 3, stride: 2, padding: same}", {1, 4, 4}, "stride of 1"},
      {"layer_norm: {axes: 2}", {4}, "at least 2 dimensions"},
      {"permute: {axes: [0, 0]}", {2, 3}, "repeats axis 0"},
      {"permute: {axes: [0, 2]}", {2, 3, 4}, "is missing axis 1"},
      {"sum: {axes: [2]}", {2, 3}, "has axis 2, which its input of shape [2, 3] lacks"},
      {"reshape: {shape: [4, -1]}", {2, 3}, "cannot arrange the 6 values of [2, 3] as [4, -1]"},
      {"reshape: {shape: [-1, -1]}", {2, 3}, "at most one -1"},
      {"split: {count: 3}", {4}, "cannot cut axis 0 of [4] into 3 equal parts"},
      {"split: {sizes: [1, 2]}", {4}, "into parts of [1, 2]"},
      {"split: {}", {4}, "either `count` or `sizes`"},
      {"inputs: [observation, other], add: {}", {2, 4}, "cannot broadcast [2, 4] with [3, 1]"},
      {"inputs: [observation, other], concat: {}", {3, 4}, "only in axis 0, but got [3, 4] and"},
      {"where: {}", {4}, "takes three inputs, but got 1"},
      {"inputs: [observation, other], matmul: {}", {3, 4}, "columns], but got [3, 4] and [3, 1]"},
      {"softmax: {axis: 1}", {4}, "has axis 1, which its input of shape [4] lacks"},
      {"slice: {start: 2, stop: 2}", {4}, "cannot take the values from 2 to 2 of axis 0 of [4]"},
      {"slice: {stop: 5}", {4}, "cannot take the values from 0 to 5"},
      {"clamp: {}", {4}, "needs `min`, `max` or both"},
      {"clamp: {min: 1, max: 0}", {4}, "has a `min` above its `max`"},
      {"max_pool2d: {kernel: 2}", {4, 4}, "[channels, height, width], but got [4, 4]"},
      {"max_pool2d: {kernel: 3, padding: 2}", {1, 4, 4}, "at most half of its kernel's 3"},
      {"avg_pool2d: {kernel: 5}", {1, 4, 4}, "height of at least its kernel's 5"},
      {"inputs: [], constant: {}", {4}, "needs values"},
      {"inputs: [], constant: {values: [1, 2], shape: 3}", {4}, "2 values for the shape [3]"},
      // Hostile sizes.
      {"embedding: {count: 2147483647, size: 1}", {4}, "spreads its input to"},
      {"avg_pool2d: {kernel: 40000, stride: 1, padding: 20000}", {1, 4, 4}, "unfolds its input to"},
      {"linear: {size: 2147483647}", {4}, "past the limit of 268435456 values"},
      {"split: {count: 2147483647}", {4}, "past the limit of 4096"},
      {"row_conv: {kernel: 1, padding: 2147483647}", {4, 4}, "pads its input to"},
      {"conv1d: {channels: 1, kernel: 50000}", {100000, 1}, "unfolds its input to"},
      {"conv2d: {channels: 1, kernel: 2147483647, padding: same}", {1, 4, 4}, "pads its input to"},
      {"reshape: {shape: [1, 1, 1, 1, 1, 1, 1, 1, 4]}", {4}, "9 dimensions, past the limit of 8"},
      {"reshape: {shape: [2147483647, 2147483647, 2147483647, -1]}", {4}, "cannot arrange"},
  };
  for (const auto& [operation, input, error] : examples) {
    EXPECT_THAT(Apply(operation, input),
                AllOf(testing::StartsWith(R"(model: node "op": )"), testing::HasSubstr(error)));
  }
}

absl::StatusOr<Graph> Build(const RandomGraph& random) {
  return BuildGraph(random.model, DiscreteTask(random.observation, {3}), DataType::kFloat32);
}

// Each makes any node invalid.
constexpr std::array<void (*)(v1::Node&), 10> kFaults = {
    [](v1::Node& node) { node.add_inputs("nowhere"); },
    [](v1::Node& node) { node.add_inputs(node.name()); },
    [](v1::Node& node) { node.add_inputs("observation:1"); },
    [](v1::Node& node) { node.clear_operation(); },
    [](v1::Node& node) { node.set_parameters("nowhere"); },
    [](v1::Node& node) { node.mutable_permute()->add_axes(9); },
    [](v1::Node& node) { node.mutable_reshape()->add_shape(9973); },
    [](v1::Node& node) { node.mutable_weighted_sum()->mutable_weights()->Resize(9, 1); },
    [](v1::Node& node) { node.mutable_split()->set_count(997); },
    [](v1::Node& node) { node.mutable_linear()->set_size(std::numeric_limits<int>::max()); },
};

TEST(RandomGraphs, WithOneBadNodeGiveAnErrorThatNamesIt) {
  for (int seed = 0; seed < 1000; ++seed) {
    RandomGraph random = MakeRandomGraph(seed);
    ASSERT_OK(Build(random));
    auto& nodes = *random.model.mutable_graph()->mutable_nodes();
    if (nodes.empty()) continue;
    v1::Node& node = nodes[0];
    kFaults[seed % kFaults.size()](node);
    ASSERT_THAT(Build(random), FailsWith(absl::StrCat("\"", node.name(), "\"")))
        << random.model.DebugString();
  }
}

// Sets a random integer attribute, or an element of one, to an extreme that its range allows.
void Inflate(google::protobuf::Message& message, RandomStream& random) {
  const auto& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  const int value = std::array{1, 2, 4097, 1 << 14, 1 << 28, 2147483647}[random.Bits32() % 6];
  for (const auto* field : fields) {
    if (field->message_type() != nullptr)
      Inflate(*reflection.MutableMessage(&message, field), random);
    if (field->cpp_type() != field->CPPTYPE_INT32 || random.Bits32() % 2 == 0) continue;
    if (field->is_repeated()) {
      reflection.SetRepeatedInt32(&message, field, 0, value);
    } else {
      reflection.SetInt32(&message, field, value);
    }
  }
}

TEST(RandomGraphs, WithExtremeAttributesStayWithinTheLimitsOrNameANode) {
  int refused = 0;
  for (int seed = 0; seed < 1000; ++seed) {
    RandomGraph random = MakeRandomGraph(seed);
    RandomStream stream(seed, Purpose::kAction, 0, 0);
    for (v1::Node& node : *random.model.mutable_graph()->mutable_nodes()) {
      if (stream.Bits32() % 3 == 0) Inflate(node, stream);
    }
    const absl::StatusOr<Graph> graph = Build(random);
    if (!graph.ok()) {
      ++refused;
      ASSERT_THAT(graph, AnyOf(FailsWith("model: node \""), FailsWith("model: tensor \"")));
      continue;
    }
    for (const Node& node : graph->nodes) {
      ASSERT_THAT(ElementCount(node.shape), AllOf(testing::Ge(1), testing::Le(kMaxNodeSize)));
    }
  }
  EXPECT_GT(refused, 200);
}

}  // namespace
}  // namespace eligo
