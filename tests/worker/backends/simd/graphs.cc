#include "tests/worker/backends/simd/graphs.h"

#include <string>
#include <utility>

namespace eligo::simd {

GraphWriter::GraphWriter(Shape observation) {
  Add(op::Observation{}, kNone, std::move(observation));
}

int GraphWriter::Add(Operation operation, int input, Shape shape, Shape weight, Shape bias) {
  const int index = graph_.nodes.size();
  Node node = {.name = "n" + std::to_string(index),
               .operation = std::move(operation),
               .shape = std::move(shape)};
  if (input != kNone) node.inputs = {input};
  if (!weight.empty()) {
    node.weight = tensors_.size();
    tensors_.push_back({node.name + ".weight", std::move(weight)});
  }
  if (!bias.empty()) {
    node.bias = tensors_.size();
    tensors_.push_back({node.name + ".bias", std::move(bias)});
  }
  graph_.nodes.push_back(std::move(node));
  return index;
}

int GraphWriter::Linear(int input, int64_t size, bool bias) {
  Shape shape = ShapeOf(input);
  const int64_t in = std::exchange(shape.back(), size);
  return Add(op::Linear{}, input, shape, {size, in}, bias ? Shape{size} : Shape{});
}

int GraphWriter::Conv1d(int input, int64_t channels, op::Conv1d conv) {
  const Shape in = ShapeOf(input);
  return Add(conv, input, {(in[0] - conv.kernel) / conv.stride + 1, channels},
             {channels, conv.kernel * in[1]}, {channels});
}

int GraphWriter::RowConv(int input, op::RowConv conv) {
  const Shape in = ShapeOf(input);
  const int64_t padded = in[0] + conv.padding + conv.padding;
  return Add(conv, input, {(padded - conv.kernel) / conv.stride + 1, in[1]}, {in[1], conv.kernel},
             {in[1]});
}

int GraphWriter::Conv2d(int input, int64_t channels, op::Conv2d conv) {
  const Shape in = ShapeOf(input);
  Shape shape = {channels};
  for (const int axis : {0, 1}) {
    const int64_t padded = in[axis + 1] + conv.padding_before[axis] + conv.padding_after[axis];
    shape.push_back((padded - conv.kernel[axis]) / conv.stride[axis] + 1);
  }
  return Add(conv, input, shape, {channels, in[0], conv.kernel[0], conv.kernel[1]}, {channels});
}

int GraphWriter::LayerNorm(int input, int axes, bool learned) {
  const Shape shape = ShapeOf(input);
  const Shape tensor(learned ? shape.end() - axes : shape.end(), shape.end());
  return Add(op::LayerNorm{axes}, input, shape, tensor, tensor);
}

int GraphWriter::Activate(int input, op::Activation kind) {
  return Add(kind, input, ShapeOf(input));
}

int GraphWriter::MatMul(int left, int right) {
  Shape shape = ShapeOf(left);
  shape.back() = ShapeOf(right).back();
  const int node = Add(op::MatMul{}, left, shape);
  graph_.nodes[node].inputs.push_back(right);
  return node;
}

int GraphWriter::Softmax(int input) {
  return Add(op::Softmax{static_cast<int>(ShapeOf(input).size()) - 1}, input, ShapeOf(input));
}

int GraphWriter::Pool2d(int input, op::Pool2d pool) {
  Shape shape = ShapeOf(input);
  for (const int i : {0, 1}) shape[i + 1] = (shape[i + 1] - pool.kernel[i]) / pool.stride[i] + 1;
  return Add(pool, input, shape);
}

int GraphWriter::Permute(int input, const std::vector<int64_t>& axes) {
  Shape shape;
  for (const int64_t axis : axes) shape.push_back(ShapeOf(input)[axis]);
  return Add(op::Permute{axes}, input, shape);
}

int GraphWriter::Reshape(int input, Shape shape) {
  return Add(op::Reshape{}, input, std::move(shape));
}

int GraphWriter::Flatten(int input) { return Reshape(input, {ElementCount(ShapeOf(input))}); }

int GraphWriter::Parameter(const Shape& shape) { return Add(op::Parameter{}, kNone, shape, shape); }

int GraphWriter::Stack(int input, const std::vector<int64_t>& widths, op::Activation kind) {
  for (const int64_t width : widths) input = Activate(Linear(input, width), kind);
  return input;
}

int GraphWriter::Again(int node, int input) {
  Node copy = graph_.nodes[node];
  copy.name += ".again";
  copy.inputs = {input};
  graph_.nodes.push_back(std::move(copy));
  return graph_.nodes.size() - 1;
}

int GraphWriter::Freeze(int node) {
  for (const int entry : {graph_.nodes[node].weight, graph_.nodes[node].bias}) {
    if (entry != kNone) tensors_[entry].unset = true;
  }
  return node;
}

Graph GraphWriter::Finish(const std::vector<int>& policy, int value) {
  Graph graph = graph_;
  graph.policy = policy;
  graph.value = value;
  for (const int node : policy) graph.nodes[node].feeds[kActor] = true;
  graph.nodes[value].feeds[kCritic] = true;
  for (int index = graph.nodes.size() - 1; index > 0; --index) {
    const Node& node = graph.nodes[index];
    for (const int input : node.inputs) {
      for (const Head head : {kActor, kCritic}) graph.nodes[input].feeds[head] |= node.feeds[head];
    }
  }
  graph.gradient = *Manifest::Create(DataType::kFloat32, tensors_);
  std::vector<TensorInfo> tensors = tensors_;
  for (TensorInfo& tensor : tensors) tensor.unset = false;
  graph.parameters = *Manifest::Create(DataType::kFloat32, tensors);
  return graph;
}

Graph Mlp(int64_t inputs, const std::vector<int64_t>& widths, int64_t actions,
          op::Activation kind) {
  GraphWriter g({inputs});
  const int logits = g.Linear(g.Stack(0, widths, kind), actions);
  return g.Finish({logits}, g.Linear(g.Stack(0, widths, kind), 1));
}

}  // namespace eligo::simd
