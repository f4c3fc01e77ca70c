#include "worker/backends/simd/lowering.h"

#include <algorithm>
#include <optional>
#include <span>
#include <utility>
#include <variant>

namespace eligo::simd {
namespace {

// A node's result.
struct View {
  Value* value;
  Order order;
  // No backward pass needs the value, so a node that is its only reader may overwrite it.
  bool disposable = false;
};

// Puts the term's pairs in the order of one of its two lists, so that they form long runs.
Term SortedBy(Order Term::* list, Term term) {
  if (std::ranges::is_sorted(term.*list)) return term;
  Order pairs = NaturalOrder(std::ssize(term.from));
  std::ranges::stable_sort(pairs, {}, [&](Index pair) { return (term.*list)[pair]; });
  term.from = Composed(term.from, pairs);
  term.to = Composed(term.to, pairs);
  return term;
}

// The view as matrices of that size, if each has consecutive rows or consecutive columns.
std::optional<Stack> AsStack(const View& view, Index rows, Index columns) {
  const Order& order = view.order;
  Stack stack = {
      .value = view.value,
      .starts = Composed(order, Multiples(std::ssize(order) / (rows * columns), rows * columns)),
      .row_stride = rows == 1 ? 1 : order[columns] - order[0],
      .column_stride = columns == 1 ? 1 : order[1] - order[0]};
  if (stack.row_stride != 1 && stack.column_stride != 1) return std::nullopt;
  const Order within = StridedOrder({rows, columns}, {stack.row_stride, stack.column_stride});
  for (size_t i = 0; i < order.size(); ++i) {
    if (order[i] != stack.starts[i / within.size()] + within[i % within.size()])
      return std::nullopt;
  }
  return stack;
}

Stack NaturalStack(Value& value, const Shape& shape) {
  const Index size = shape.end()[-2] * shape.back();
  return {&value, Multiples(value.size() / size, size), shape.back(), 1};
}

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
  const View& input(size_t which = 0) const { return views_[node_->inputs[which]]; }
  const Shape& input_shape(size_t which = 0) const {
    return graph_.nodes[node_->inputs[which]].shape;
  }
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
    bool has_error = std::ranges::any_of(node_->inputs,
                                         [&](int node) { return views_[node].value->has_error(); });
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
    const Term term = SortedBy(&Term::from, {view.value, 1, view.order, order});
    AddStep(MakeSum(workspace_, {&term, 1}, out), out);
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
    return {input().value, Composed(input().order, SourcesOf(permute, input_shape())),
            input().disposable};
  }

  View AddConstant() {
    Value& out = AddResult();
    AddStep(MakeConstant(workspace_, *node_, out), out);
    return {&out, NaturalOrder(size()), true};
  }
  View Lower(op::Parameter /*unused*/) { return AddConstant(); }
  View Lower(const op::Constant& /*unused*/) { return AddConstant(); }

  View AddActivation() {
    const Activation activation = KernelOf(node_->operation);
    Value& out = input().disposable && !activation.NeedsInput() ? *input().value : AddResult();
    AddStep(MakeActivation(workspace_, activation, *input().value, out), out);
    return {&out, input().order};
  }
  View Lower(op::Activation /*unused*/) { return AddActivation(); }
  View Lower(op::Clamp /*unused*/) { return AddActivation(); }

  View Lower(op::OneHot /*unused*/) {
    Value& in = InNaturalOrder(input());
    Value& out = AddResult();
    AddStep(MakeOneHot(in, out), out);
    return {&out, NaturalOrder(size())};
  }

  View Lower(op::Softmax softmax) {
    Shape others = node_->shape;
    const Index length = std::exchange(others[softmax.axis], 1);
    std::vector<Index> strides = StridesOf(others);
    for (Index& stride : strides) stride *= length;
    strides[softmax.axis] = 1;
    Order order = StridedOrder(node_->shape, strides);
    Value& in = Arranged(input(), order, size());
    Value& out = input().disposable ? in : AddResult();
    AddStep(MakeSoftmax(workspace_, length, in, out), out);
    return {&out, std::move(order)};
  }

  // With a matrix for each of the result's.
  Stack StackOf(size_t which) {
    const Shape& shape = input_shape(which);
    const Index rows = shape.end()[-2];
    const std::optional<Stack> as_it_lies = AsStack(input(which), rows, shape.back());
    Stack found = as_it_lies ? *as_it_lies : NaturalStack(InNaturalOrder(input(which)), shape);
    found.starts =
        Composed(found.starts, BroadcastOrder({shape.begin(), shape.end() - 2},
                                              {node_->shape.begin(), node_->shape.end() - 2}));
    return found;
  }

  View Lower(op::MatMul /*unused*/) {
    Stack left = StackOf(0);
    Stack right = StackOf(1);
    Value& out = AddResult();
    AddStep(
        MakeMatMul(workspace_, {node_->shape.end()[-2], input_shape().back(), node_->shape.back()},
                   std::move(left), std::move(right), NaturalStack(out, node_->shape)),
        out);
    return {&out, NaturalOrder(size()), true};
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
    const Shape& result = node_->shape;
    const Index channels = shape[0];
    // An observation with its channels first is read where it lies, since it needs no error.
    if (!input().value->has_error() && conv.padding_after == std::array{0, 0} && channels > 1 &&
        !SharesTensors() && std::ranges::is_sorted(input().order)) {
      return AddDense(
          *input().value,
          {.starts =
               StridedOrder({result[1], result[2]}, {conv.stride[0] * shape[2], conv.stride[1]}),
           .runs = StridedOrder({channels, conv.kernel[0]}, {shape[1] * shape[2], shape[2]}),
           .order = NaturalOrder(channels * conv.kernel[0] * conv.kernel[1])},
          ChannelsLastOrder());
    }
    const Index height = shape[1] + conv.padding_before[0] + conv.padding_after[0];
    const Index line = (shape[2] + conv.padding_before[1] + conv.padding_after[1]) * channels;
    const Index corner = conv.padding_before[0] * line + conv.padding_before[1] * channels;
    Value& in = Arranged(input(), StridedOrder(shape, {1, line, channels}, corner), height * line);

    Patches patches = {.starts = StridedOrder({result[1], result[2]},
                                              {conv.stride[0] * line, conv.stride[1] * channels}),
                       .runs = Multiples(conv.kernel[0], line),
                       .order = StridedOrder({channels, conv.kernel[0], conv.kernel[1]},
                                             {1, conv.kernel[1] * channels, channels})};
    return AddDense(in, std::move(patches), ChannelsLastOrder());
  }

  Order ChannelsLastOrder() const {
    const Shape& shape = node_->shape;
    return StridedOrder(shape, {1, shape[2] * shape[0], shape[0]});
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
  Term TermOf(size_t which, double weight, Order elements, Order to) const {
    return {input(which).value, static_cast<float>(weight),
            Composed(input(which).order, std::move(elements)), std::move(to)};
  }

  View AddSum(const std::vector<Term>& terms, Order order) {
    const auto has_error = [](const Term& term) { return term.in->has_error(); };
    Value& out = AddValue(size(), std::ranges::any_of(terms, has_error));
    AddStep(MakeSum(workspace_, terms, out), out);
    return {&out, std::move(order), true};
  }

  // A result that broadcasts its inputs keeps the order of the first that has all of its values.
  Order BroadcastResultOrder() const {
    for (const int node : node_->inputs) {
      if (std::ssize(views_[node].order) == size()) return views_[node].order;
    }
    return NaturalOrder(size());
  }
  Term Broadcast(size_t which, double weight, const Order& order) const {
    return SortedBy(&Term::to,
                    TermOf(which, weight, BroadcastOrder(input_shape(which), node_->shape), order));
  }
  Value& Broadcasted(size_t which, const Order& order) {
    if (input(which).order == order) return *input(which).value;
    return *AddSum({Broadcast(which, 1, order)}, order).value;
  }

  View Lower(const op::WeightedSum& sum) {
    const Order order = BroadcastResultOrder();
    std::vector<Term> terms;
    terms.reserve(sum.weights.size());
    for (const double weight : sum.weights) terms.push_back(Broadcast(terms.size(), weight, order));
    return AddSum(terms, order);
  }

  View Lower(op::Multiply /*unused*/) {
    const Order order = BroadcastResultOrder();
    Value* product = &Broadcasted(0, order);
    for (size_t i = 1; i < node_->inputs.size(); ++i) {
      Value& factor = Broadcasted(i, order);
      Value& out = AddValue(size(), product->has_error() || factor.has_error());
      AddStep(MakeProduct(workspace_, *product, factor, out), out);
      product = &out;
    }
    return {product, order, node_->inputs.size() > 1};
  }

  View Lower(op::Where /*unused*/) {
    const Order order = BroadcastResultOrder();
    Value& condition = Broadcasted(0, order);
    Value& a = Broadcasted(1, order);
    Value& b = Broadcasted(2, order);
    Value& out = AddResult();
    AddStep(MakeWhere(workspace_, condition, a, b, out), out);
    return {&out, order, true};
  }

  View Lower(const op::Concat& /*unused*/) {
    std::vector<Term> terms;
    for (const Order& places : DestinationsOf(graph_, *node_)) {
      terms.push_back(TermOf(terms.size(), 1, NaturalOrder(std::ssize(places)), places));
    }
    return AddSum(terms, NaturalOrder(size()));
  }

  View Lower(const op::Slice& slice) {
    const Order order = NaturalOrder(size());
    return AddSum({TermOf(0, 1, SourcesOf(slice, input_shape(), node_->shape), order)}, order);
  }

  // `count` is what a mean divides by.
  View AddReduction(op::Reduction reduction, Index count, Term term, Order order) {
    if (reduction == op::Reduction::kMean) term.weight = static_cast<float>(1.0 / count);
    if (reduction != op::Reduction::kMax) return AddSum({std::move(term)}, std::move(order));
    Value& out = AddResult();
    AddStep(MakeMax(workspace_, term, out), out);
    return {&out, std::move(order)};
  }

  View Lower(const op::Reduce& reduce) {
    Shape kept = input_shape();
    for (const int64_t axis : reduce.axes) kept[axis] = 1;
    const Index values = ElementCount(input_shape());
    Term term = TermOf(0, 1, NaturalOrder(values), BroadcastOrder(kept, input_shape()));
    // Of equal values, a maximum takes the first that it meets.
    if (reduce.reduction != op::Reduction::kMax) term = SortedBy(&Term::from, std::move(term));
    return AddReduction(reduce.reduction, values / size(), std::move(term), NaturalOrder(size()));
  }

  View Lower(const op::Pool2d& pool) {
    const Shape& shape = input_shape();
    const Index channels = shape[0];
    Order elements;
    Order to;
    for (Index place = 0; place < size() / channels; ++place) {
      const Index top = place / node_->shape[2] * pool.stride[0] - pool.padding[0];
      const Index left = place % node_->shape[2] * pool.stride[1] - pool.padding[1];
      for (Index y = std::max<Index>(top, 0); y < std::min(top + pool.kernel[0], shape[1]); ++y) {
        for (Index x = std::max<Index>(left, 0); x < std::min(left + pool.kernel[1], shape[2]);
             ++x) {
          for (Index channel = 0; channel < channels; ++channel) {
            elements.push_back((channel * shape[1] + y) * shape[2] + x);
            to.push_back(place * channels + channel);
          }
        }
      }
    }
    return AddReduction(pool.reduction, Index{pool.kernel[0]} * pool.kernel[1],
                        TermOf(0, 1, std::move(elements), std::move(to)), ChannelsLastOrder());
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
