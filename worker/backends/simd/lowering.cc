#include "worker/backends/simd/lowering.h"

#include <algorithm>
#include <span>
#include <utility>
#include <variant>

namespace eligo::simd {
namespace {

// The offsets of an array's elements in row-major order, given the stride of each axis.
Order StridedOrder(const Shape& shape, const std::vector<Index>& strides, Index start = 0) {
  Order order = {start};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Order longer;
    longer.reserve(order.size() * shape[axis]);
    for (const Index offset : order) {
      for (Index i = 0; i < shape[axis]; ++i) longer.push_back(offset + i * strides[axis]);
    }
    order = std::move(longer);
  }
  return order;
}

// Those of an array in row-major order.
std::vector<Index> StridesOf(const Shape& shape) {
  std::vector<Index> strides(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides[axis] = ElementCount(std::span(shape).subspan(axis + 1));
  }
  return strides;
}

// For each element of `shape`, the one of a smaller array that is broadcast to it.
Order BroadcastOrder(const Shape& smaller, const Shape& shape) {
  std::vector<Index> strides = StridesOf(smaller);
  for (size_t axis = 0; axis < smaller.size(); ++axis) {
    if (smaller[axis] == 1) strides[axis] = 0;
  }
  strides.insert(strides.begin(), shape.size() - smaller.size(), 0);
  return StridedOrder(shape, strides);
}

// A node's result.
struct View {
  Value* value;
  Order order;
  // No backward pass needs the value, so a node that is its only reader may overwrite it.
  bool disposable = false;
};

class Lowering {
 public:
  Lowering(const Graph& graph, LoweredGraph& lowered)
      : graph_(graph),
        lowered_(lowered),
        workspace_(lowered.workspace),
        readers_(graph.nodes.size()),
        users_(graph.parameters.entries()) {
    for (const Node& node : graph.nodes) {
      for (const int input : node.inputs) ++readers_[input];
      if (node.weight != kNone) ++users_[node.weight];
      if (node.bias != kNone) ++users_[node.bias];
    }
    for (const int node : graph.policy) ++readers_[node];
    if (graph.value != kNone) ++readers_[graph.value];
  }

  void Run() {
    for (const Node& node : graph_.nodes) {
      node_ = &node;
      View view =
          std::visit([this](const auto& operation) { return Lower(operation); }, node.operation);
      view.disposable &= readers_[views_.size()] == 1;
      views_.push_back(std::move(view));
    }
    for (const int node : graph_.policy) AddOutput(kActor, node);
    if (graph_.value != kNone) AddOutput(kCritic, graph_.value);
  }

 private:
  const View& input() const { return views_[node_->inputs.front()]; }
  const Shape& input_shape() const { return graph_.nodes[node_->inputs.front()].shape; }
  Index size() const { return ElementCount(node_->shape); }

  // A tensor's packing follows the order of its layer's input, and a shared one has one packing.
  bool SharesTensors() const {
    return (node_->weight != kNone && users_[node_->weight] > 1) ||
           (node_->bias != kNone && users_[node_->bias] > 1);
  }

  Value& AddValue(Index size, bool has_error) {
    Value& value = lowered_.values.emplace_back(size, workspace_.dimensions,
                                                workspace_.kernels.lanes, has_error);
    if (has_error && node_->feeds_state) lowered_.below_state.push_back(&value);
    return value;
  }

  Value& AddResult() {
    bool has_error = !node_->inputs.empty() && input().value->has_error();
    for (const int entry : {node_->weight, node_->bias}) {
      has_error |= entry != kNone && !graph_.gradient[entry].unset;
    }
    return AddValue(size(), has_error);
  }

  void AddStep(std::unique_ptr<Layer> layer, const Value& out) {
    lowered_.steps.push_back({std::move(layer),
                              {node_->feeds[kActor], node_->feeds[kCritic]},
                              node_->feeds_state,
                              out.has_error()});
  }

  // The view's elements at `order`, among zeros that make `size` values in all.
  Value& Arranged(const View& view, const Order& order, Index size) {
    if (view.order == order && view.value->size() == size) return *view.value;
    Value& out = AddValue(size, view.value->has_error());
    AddStep(MakeMove(view.order, order, *view.value, out), out);
    return out;
  }
  Value& InNaturalOrder(const View& view) {
    return Arranged(view, NaturalOrder(view.value->size()), view.value->size());
  }

  void AddOutput(Head head, int node) {
    const Node reader = {.feeds = {head == kActor, head == kCritic}};
    node_ = &reader;
    lowered_.outputs[head].push_back(&InNaturalOrder(views_[node]));
    node_ = nullptr;
  }

  View AddDense(Value& in, Patches patches, Order result_order) {
    Value& out = AddResult();
    AddStep(MakeDense(workspace_, *node_, std::move(patches), in, out), out);
    return {&out, std::move(result_order), true};
  }

  View Lower(op::Observation /*unused*/) {
    return {&AddValue(size(), graph_.differentiates_input), NaturalOrder(size())};
  }

  View Lower(op::Reshape /*unused*/) { return input(); }

  View Lower(const op::Permute& permute) {
    std::vector<Index> strides;
    strides.reserve(permute.axes.size());
    for (const int64_t axis : permute.axes) strides.push_back(StridesOf(input_shape())[axis]);
    Order order = StridedOrder(node_->shape, strides);
    for (Index& element : order) element = input().order[element];
    return {input().value, std::move(order), input().disposable};
  }

  View Lower(op::Parameter /*unused*/) {
    Value& out = AddResult();
    AddStep(MakeConstant(workspace_, *node_, out), out);
    return {&out, NaturalOrder(size()), true};
  }

  View Lower(op::Activation kind) {
    const bool needs_input = kind == op::Activation::kGelu;
    Value& out = input().disposable && !needs_input ? *input().value : AddResult();
    AddStep(MakeActivation(workspace_, kind, *input().value, out), out);
    return {&out, input().order};
  }

  View Lower(op::Linear /*unused*/) {
    const Index width = input_shape().back();
    if (std::ranges::count(graph_.recurrent, std::ssize(views_) + 1) > 0) {
      gated_input_ = &InNaturalOrder(input());
      return AddDense(*gated_input_, {.starts = {0}, .order = NaturalOrder(width), .wide = true},
                      NaturalOrder(size()));
    }
    const Index rows = input().value->size() / width;
    if (rows == 1 && !SharesTensors()) {
      return AddDense(*input().value, {.starts = {0}, .order = input().order},
                      NaturalOrder(size()));
    }
    return AddDense(InNaturalOrder(input()),
                    {.starts = StridedOrder({rows}, {width}), .order = NaturalOrder(width)},
                    NaturalOrder(size()));
  }

  // The node after its gates, whose input is in natural order.
  View Lower(const op::MinGru& operation) {
    const int index = std::ssize(views_);
    Value& out = AddResult();
    auto layer = std::make_unique<MinGruLayer>(workspace_, operation, graph_.GatesOf(index),
                                               *input().value, *gated_input_, out);
    lowered_.recurrent[index] = layer.get();
    AddStep(std::move(layer), out);
    return {&out, NaturalOrder(size())};
  }

  View Lower(const op::Conv1d& conv) {
    const Index features = input_shape()[1];
    return AddDense(InNaturalOrder(input()),
                    {.starts = StridedOrder({node_->shape[0]}, {conv.stride * features}),
                     .order = NaturalOrder(conv.kernel * features)},
                    NaturalOrder(size()));
  }

  // Images are kept with their channels last, so that each row of the kernel is one run.
  View Lower(const op::Conv2d& conv) {
    const Shape& shape = input_shape();
    const Index channels = shape[0];
    const Index height = shape[1] + conv.padding_before[0] + conv.padding_after[0];
    const Index line = (shape[2] + conv.padding_before[1] + conv.padding_after[1]) * channels;
    const Index corner = conv.padding_before[0] * line + conv.padding_before[1] * channels;
    Value& in = Arranged(input(), StridedOrder(shape, {1, line, channels}, corner), height * line);

    const Shape& result = node_->shape;
    Patches patches = {.starts = StridedOrder({result[1], result[2]},
                                              {conv.stride[0] * line, conv.stride[1] * channels}),
                       .runs = conv.kernel[0],
                       .run_stride = line,
                       .order = StridedOrder({channels, conv.kernel[0], conv.kernel[1]},
                                             {1, conv.kernel[1] * channels, channels})};
    return AddDense(in, std::move(patches),
                    StridedOrder(result, {1, result[2] * result[0], result[0]}));
  }

  View Lower(const op::RowConv& conv) {
    const Index values = input().value->size();
    const Index padding = conv.padding * input_shape()[1];
    Value& in = Arranged(input(), StridedOrder({values}, {1}, padding), values + 2 * padding);
    Value& out = AddResult();
    AddStep(MakeRowConv(workspace_, *node_, in, out), out);
    return {&out, NaturalOrder(size()), true};
  }

  View Lower(const op::LayerNorm& norm) {
    const Index group = ElementCount(std::span(node_->shape).last(norm.axes));
    const bool any_order = group == size() && !SharesTensors();
    Value& in = any_order ? *input().value : InNaturalOrder(input());
    Value& out = AddResult();
    AddStep(
        MakeLayerNorm(workspace_, *node_, any_order ? input().order : NaturalOrder(group), in, out),
        out);
    return {&out, any_order ? input().order : NaturalOrder(size()), true};
  }

  View Lower(op::BatchNorm /*unused*/) {
    Value& in = InNaturalOrder(input());
    Value& out = AddResult();
    AddStep(MakeBatchNorm(workspace_, *node_, in, out), out);
    return {&out, NaturalOrder(size()), true};
  }

  // Takes these elements of that input, counted in row-major order.
  Term TermOf(size_t position, double weight, Order elements, Order to) const {
    const View& view = views_[node_->inputs[position]];
    for (Index& element : elements) element = view.order[element];
    return {view.value, static_cast<float>(weight), std::move(elements), std::move(to)};
  }
  Term Broadcast(size_t position, double weight) const {
    const Shape& shape = graph_.nodes[node_->inputs[position]].shape;
    return TermOf(position, weight, BroadcastOrder(shape, node_->shape), NaturalOrder(size()));
  }

  View AddSum(const std::vector<Term>& terms) {
    const auto has_error = [](const Term& term) { return term.in->has_error(); };
    Value& out = AddValue(size(), std::ranges::any_of(terms, has_error));
    AddStep(MakeSum(terms, out), out);
    return {&out, NaturalOrder(size()), true};
  }

  View Lower(const op::WeightedSum& sum) {
    std::vector<Term> terms;
    terms.reserve(sum.weights.size());
    for (size_t i = 0; i < sum.weights.size(); ++i) terms.push_back(Broadcast(i, sum.weights[i]));
    return AddSum(terms);
  }

  View Lower(op::Multiply /*unused*/) {
    Value* product = nullptr;
    for (size_t i = 0; i < node_->inputs.size(); ++i) {
      const Term term = Broadcast(i, 1);
      Value* factor = term.from == term.to ? term.in : AddSum({term}).value;
      if (product != nullptr) {
        Value& out = AddValue(size(), product->has_error() || factor->has_error());
        AddStep(MakeProduct(*product, *factor, out), out);
        factor = &out;
      }
      product = factor;
    }
    return {product, NaturalOrder(size()), node_->inputs.size() > 1};
  }

  View Lower(const op::Concat& concat) {
    const std::vector<Index> strides = StridesOf(node_->shape);
    std::vector<Term> terms;
    for (Index start = 0; const int input : node_->inputs) {
      const Shape& shape = graph_.nodes[input].shape;
      terms.push_back(TermOf(terms.size(), 1, NaturalOrder(ElementCount(shape)),
                             StridedOrder(shape, strides, start)));
      start += shape[concat.axis] * strides[concat.axis];
    }
    return AddSum(terms);
  }

  View Lower(const op::Slice& slice) {
    const std::vector<Index> strides = StridesOf(input_shape());
    const Order part = StridedOrder(node_->shape, strides, slice.start * strides[slice.axis]);
    return AddSum({TermOf(0, 1, part, NaturalOrder(size()))});
  }

  View Lower(const op::Reduce& reduce) {
    Shape kept = input_shape();
    for (const int64_t axis : reduce.axes) kept[axis] = 1;
    const Index values = ElementCount(input_shape());
    return AddSum({TermOf(0, reduce.mean ? 1.0 * size() / values : 1, NaturalOrder(values),
                          BroadcastOrder(kept, input_shape()))});
  }

  const Graph& graph_;
  LoweredGraph& lowered_;
  Workspace& workspace_;
  std::vector<int> readers_;  // By node.
  std::vector<int> users_;    // By entry.
  std::vector<View> views_;   // By node.
  const Node* node_ = nullptr;
  Value* gated_input_ = nullptr;  // Of the last gates.
};

}  // namespace

LoweredGraph::LoweredGraph(const Graph& graph, const NetworkConfig& config, Index chunk_envs)
    : workspace{.kernels = BestKernels(),
                .dimensions = {config.envs, config.steps, chunk_envs},
                .gradient = graph.gradient} {
  workspace.accumulators.resize(graph.gradient.entries());
  if (graph.state_size > 0) workspace.ended.resize(workspace.dimensions.samples());
  Lowering(graph, *this).Run();
}

}  // namespace eligo::simd
