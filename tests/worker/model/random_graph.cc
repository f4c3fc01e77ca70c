#include "tests/worker/model/random_graph.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "worker/model/operations.h"

namespace eligo {
namespace {

constexpr int64_t kMaxValues = 400;

struct Value {
  std::string reference;
  Shape shape;
};

using Function = v1::NoAttributes* (v1::Node::*)();

// Those from kFirstBounded on get values between 0.5 and 3.5, for which they are finite.
constexpr std::array kFunctions = {&v1::Node::mutable_elu,      &v1::Node::mutable_silu,
                                   &v1::Node::mutable_softplus, &v1::Node::mutable_abs,
                                   &v1::Node::mutable_exp,      &v1::Node::mutable_log,
                                   &v1::Node::mutable_sqrt,     &v1::Node::mutable_reciprocal};
constexpr int kFirstBounded = 4;

// What may need several nodes, after one for each of kFunctions.
enum Motif {
  kDetach = kFunctions.size(),
  kClamp,
  kWhere,
  kMatMul,
  kSoftmax,
  kMax,
  kSlice,
  kMaxPool,
  kAvgPool,
  kEmbedding,
  kAttention,
  kMotifs,
};

// Proposes nodes, and keeps those that fit their inputs.
class Generator {
 public:
  explicit Generator(uint64_t seed)
      : random_(seed, Purpose::kDynamics, 0, 0), motif_(seed % kMotifs) {}

  RandomGraph Generate() && {
    Shape observation(Between(1, 3));
    for (int64_t& size : observation) size = Between(2, 6);
    values_.push_back({.reference = "observation", .shape = observation});
    const Value trunk = AddMotif(motif_, Grow(values_.front(), Between(0, 5)));
    graph_.set_actor(Grow(trunk, Between(0, 4)).reference);
    graph_.set_critic(Grow(trunk, Between(0, 4)).reference);
    graph_.set_output_layers(true);
    for (int i = graph_.nodes_size(); i > 1; --i) {
      graph_.mutable_nodes()->SwapElements(i - 1, Between(0, i - 1));
    }
    RandomGraph result = {.observation = observation};
    result.model.set_input_variance(1);
    *result.model.mutable_graph() = graph_;
    return result;
  }

 private:
  int Between(int64_t low, int64_t high) { return low + random_.Bits32() % (high - low + 1); }
  bool OneIn(int n) { return Between(1, n) == 1; }
  template <typename T>
  T Pick(const std::vector<T>& items) {
    return items[Between(0, items.size() - 1)];
  }
  // Half of them count from the last.
  int Axis(int axis, const Shape& shape) { return OneIn(2) ? axis : axis - shape.size(); }
  int AnyAxis(const Shape& shape) { return Axis(Between(0, shape.size() - 1), shape); }

  Value Grow(Value tip, int nodes) {
    while (nodes > 0) {
      if (OneIn(16)) tip = AddMotif(Between(0, kMotifs - 1), tip);
      v1::Node node;
      std::vector<Value> inputs = {tip};
      const int choice = Between(0, 18);
      if (tip.shape.empty()) {
        node.mutable_flatten();
      } else if (choice == 18) {
        node.mutable_min_gru()->set_size(Between(1, 20));
        node.mutable_min_gru()->set_horizon(Between(1, 50));
      } else if (choice < 8) {
        ProposeLayer(choice, tip.shape, node);
      } else if (choice < 12) {
        ProposePure(choice - 8, tip.shape, node);
      } else {
        ProposeBranch(choice - 12, inputs, node);
      }
      if (!Add(std::move(node), inputs)) continue;
      tip = values_.back();
      --nodes;
    }
    return tip;
  }

  bool Add(v1::Node node, const std::vector<Value>& inputs) {
    std::vector<Shape> shapes;
    for (const Value& input : inputs) {
      node.add_inputs(input.reference);
      shapes.push_back(input.shape);
    }
    const absl::StatusOr<Signature> signature = InferSignature(node, shapes);
    if (!signature.ok() || ElementCount(signature->results[0].shape) > kMaxValues) return false;
    // Values that were just centred add up to 0, and the gradient would be all rounding.
    if ((node.has_sum() || node.has_mean()) && !graph_.nodes().empty()) {
      const v1::Node& last = *graph_.nodes().rbegin();
      if (last.has_layer_norm() && !last.layer_norm().affine()) return false;
    }
    node.set_name(absl::StrCat("n", graph_.nodes_size()));
    if (signature->weight && node.parameters().empty()) {
      node.set_frozen(OneIn(8));
      if (!inputs.empty() && !node.has_embedding()) layers_.emplace_back(node, shapes[0]);
    }
    const size_t results = signature->results.size();
    for (size_t i = 0, first = Between(0, results - 1); i < results; ++i) {
      const size_t index = (first + i) % results;
      values_.push_back({.reference = node.has_split() ? absl::StrCat(node.name(), ":", index)
                                                       : std::string(node.name()),
                         .shape = signature->results[index].shape});
    }
    *graph_.add_nodes() = std::move(node);
    return true;
  }

  void ProposeLayer(int choice, const Shape& input, v1::Node& node) {
    const bool bias = !OneIn(5);
    if (choice == 0) {
      node.mutable_linear()->set_size(OneIn(2) ? input.back() : Between(1, 20));
      node.mutable_linear()->set_bias(bias);
    } else if (choice == 1) {
      v1::Conv1d& conv = *node.mutable_conv1d();
      conv.set_channels(Between(1, 6));
      conv.set_kernel(Between(1, 3));
      conv.set_stride(Between(1, 3));
      conv.set_bias(bias);
    } else if (choice == 2) {
      v1::RowConv& conv = *node.mutable_row_conv();
      conv.set_kernel(Between(1, 4));
      conv.set_stride(Between(1, 2));
      conv.set_padding(Between(0, 2));
      conv.set_bias(bias);
    } else if (choice <= 4) {
      ProposeConv2d(input, *node.mutable_conv2d());
      node.mutable_conv2d()->set_bias(bias);
    } else if (choice == 5) {
      // Over one or two values the result is constant, and the gradient all rounding.
      const int axes = Between(1, input.size());
      if (ElementCount(std::span(input).last(axes)) < 4) return;
      node.mutable_layer_norm()->set_axes(axes);
      node.mutable_layer_norm()->set_affine(!OneIn(3));
      node.mutable_layer_norm()->set_epsilon(OneIn(2) ? 1e-2 : 1e-1);
    } else if (!layers_.empty()) {
      const auto [owner, shape] = Pick(layers_);
      if (shape != input) return;
      node = owner;
      node.clear_inputs();
      node.set_parameters(owner.name());
    }
  }

  void ProposeConv2d(const Shape& input, v1::Conv2d& conv) {
    conv.set_channels(OneIn(2) ? input.front() : Between(1, 6));
    for (int i = Between(1, 2); i > 0; --i) conv.add_kernel(Between(1, 4));
    const int padding = Between(0, 3);
    if (padding == 0) {
      conv.mutable_padding()->set_mode(v1::PADDING_MODE_SAME);
      return;
    }
    for (int i = Between(0, 2); i > 0; --i) conv.add_stride(Between(1, 3));
    if (padding == 1) conv.mutable_padding()->set_all(1);
    for (int i = 0; i < 2 && padding == 2; ++i) {
      conv.mutable_padding()->mutable_each()->add_values(Between(0, 2));
    }
  }

  void ProposePure(int choice, const Shape& input, v1::Node& node) {
    if (choice <= 1) {
      (node.*Pick<Function>({&v1::Node::mutable_tanh, &v1::Node::mutable_relu,
                             &v1::Node::mutable_leaky_relu, &v1::Node::mutable_gelu,
                             &v1::Node::mutable_sigmoid}))();
    } else if (choice == 2) {
      std::vector<int> axes(input.size());
      std::iota(axes.begin(), axes.end(), 0);
      for (int i = axes.size(); i > 1; --i) std::swap(axes[i - 1], axes[Between(0, i - 1)]);
      for (const int axis : axes) node.mutable_permute()->add_axes(Axis(axis, input));
    } else if (OneIn(4)) {
      node.mutable_flatten();
    } else {
      for (int i = Between(1, 2); i > 0; --i) node.mutable_reshape()->add_shape(Between(1, 4));
      node.mutable_reshape()->add_shape(-1);
    }
  }

  void ProposeBranch(int choice, std::vector<Value>& inputs, v1::Node& node) {
    const Shape input = inputs.front().shape;
    if (choice == 0) {
      v1::Reduction& reduction = OneIn(2) ? *node.mutable_sum() : *node.mutable_mean();
      for (int i = OneIn(6) ? 0 : Between(1, 2); i > 0; --i) reduction.add_axes(AnyAxis(input));
      reduction.set_keep_axes(OneIn(2));
    } else if (choice == 1) {
      const int axis = Between(0, input.size() - 1);
      node.mutable_split()->set_axis(Axis(axis, input));
      if (input[axis] == 1 || OneIn(2)) return node.mutable_split()->set_count(Between(1, 3));
      node.mutable_split()->add_sizes(Between(1, input[axis] - 1));
      node.mutable_split()->add_sizes(input[axis] - node.split().sizes(0));
    } else {
      for (int i = Between(1, 2); i > 0; --i) {
        const Value other = OneIn(4) ? Constant(input) : Pick(values_);
        inputs.insert(inputs.begin() + Between(0, inputs.size()), other);
      }
      if (choice == 2) node.mutable_concat()->set_axis(AnyAxis(input));
      if (choice == 3) node.mutable_add();
      if (choice == 4) node.mutable_multiply();
      for (size_t i = 0; choice == 5 && i < inputs.size(); ++i) {
        node.mutable_weighted_sum()->add_weights(random_.Uniform(-1, 2));
      }
    }
  }

  // The node's result, or its first input if it does not fit.
  Value Then(const v1::Node& node, const std::vector<Value>& inputs) {
    return Add(node, inputs) ? values_.back() : inputs.front();
  }
  Value Then(Function function, const std::vector<Value>& inputs) {
    v1::Node node;
    (node.*function)();
    return Then(node, inputs);
  }

  Value AddMotif(int motif, Value tip) {
    if (tip.shape.empty()) tip = Then(&v1::Node::mutable_flatten, {tip});
    if (motif < kDetach)
      return Then(kFunctions[motif], {motif < kFirstBounded ? tip : Bounded(tip)});
    v1::Node node;
    switch (motif) {
      case kDetach:
        return Then(&v1::Node::mutable_multiply, {tip, Then(&v1::Node::mutable_detach, {tip})});
      case kClamp:
        if (!OneIn(3)) node.mutable_clamp()->set_min(-0.4);
        if (!node.has_clamp() || OneIn(2)) node.mutable_clamp()->set_max(0.7);
        break;
      case kWhere:
        return Then(&v1::Node::mutable_where, {Flags(OneIn(2) ? tip : Constant(tip.shape)), tip,
                                               OneIn(2) ? Constant(tip.shape) : Bounded(tip)});
      case kMatMul:
        return AddMatMul(WithRank(tip, Between(2, 3)));
      case kSoftmax:
        node.mutable_softmax()->set_axis(AnyAxis(tip.shape));
        break;
      case kMax:
        node.mutable_max()->add_axes(AnyAxis(tip.shape));
        if (OneIn(3)) node.mutable_max()->add_axes(AnyAxis(tip.shape));
        node.mutable_max()->set_keep_axes(OneIn(2));
        break;
      case kSlice:
        ProposeSlice(tip.shape, *node.mutable_slice());
        break;
      case kMaxPool:
      case kAvgPool:
        tip = WithRank(tip, 3);
        ProposePool(tip.shape,
                    motif == kMaxPool ? *node.mutable_max_pool2d() : *node.mutable_avg_pool2d());
        break;
      case kEmbedding:
        node.mutable_embedding()->set_count(4);
        node.mutable_embedding()->set_size(Between(1, 5));
        return Then(node, {Then(&v1::Node::mutable_trunc, {Bounded(tip)})});
      default:
        return AddAttention(WithRank(tip, Between(2, 3)));
    }
    return Then(node, {tip});
  }

  Value Fixed(double value) {
    v1::Node node;
    node.mutable_constant()->add_values(value);
    Add(std::move(node), {});
    return values_.back();
  }

  Value Bounded(const Value& input) {
    v1::Node node;
    for (const double weight : {3, 1}) node.mutable_weighted_sum()->add_weights(weight);
    return Then(node, {Then(&v1::Node::mutable_sigmoid, {input}), Fixed(0.5)});
  }

  // The threshold is not 0, where rounding would decide about values that cancel.
  Value Flags(const Value& input) {
    return Then(&v1::Node::mutable_positive, {Then(&v1::Node::mutable_add, {input, Fixed(-0.3)})});
  }

  Value WithRank(const Value& input, int rank) {
    if (std::ssize(input.shape) == rank) return input;
    v1::Node node;
    for (int64_t rest = ElementCount(input.shape); rank-- > 0;) {
      const int64_t size = rank == 0 ? rest : std::gcd(rest, int64_t{Between(2, 6)});
      node.mutable_reshape()->add_shape(size);
      rest /= size;
    }
    return Then(node, {input});
  }

  Value Transposed(const Value& input) {
    v1::Node node;
    if (input.shape.size() == 3) node.mutable_permute()->add_axes(0);
    for (const int axis : {-1, -2}) node.mutable_permute()->add_axes(axis);
    return Then(node, {input});
  }

  // With one learned matrix for all of the input's, on either side.
  Value AddMatMul(const Value& input) {
    v1::Node node;
    v1::Parameter& parameter = *node.mutable_parameter();
    for (const int64_t size : {input.shape.back(), int64_t{Between(1, 18)}})
      parameter.add_shape(size);
    parameter.set_deviation(1 / std::sqrt(input.shape.back()));
    if (!Add(std::move(node), {})) return input;
    const Value matrix = values_.back();
    if (OneIn(2)) return Then(&v1::Node::mutable_matmul, {input, matrix});
    return Then(&v1::Node::mutable_matmul, {Transposed(matrix), Transposed(input)});
  }

  // Some scores are masked, and at times all of a row's.
  Value AddAttention(const Value& input) {
    const Value keys = Then(&v1::Node::mutable_tanh, {input});
    const Value scores = Then(&v1::Node::mutable_matmul, {keys, Transposed(keys)});
    const Value flags = Flags(Constant(scores.shape));
    const Value masked = Then(&v1::Node::mutable_where, {flags, scores, Fixed(-HUGE_VAL)});
    values_.resize(values_.size() - 2);  // No later node may take those two, which are not finite.
    v1::Node node;
    node.mutable_softmax()->set_axis(-1);
    return Then(&v1::Node::mutable_matmul, {Then(node, {masked}), input});
  }

  void ProposeSlice(const Shape& input, v1::Slice& slice) {
    const int axis = Between(0, input.size() - 1);
    const int start = Between(0, input[axis] - 1);
    slice.set_axis(Axis(axis, input));
    slice.set_start(OneIn(2) ? start : start - input[axis]);
    if (OneIn(2)) slice.set_stop(Between(start + 1, input[axis]));
  }

  void ProposePool(const Shape& input, v1::Pool2d& pool) {
    const bool strided = OneIn(2);
    for (const int axis : {1, 2}) {
      const int kernel =
          Between(std::min<int64_t>(input[axis], 2), std::min<int64_t>(input[axis], 3));
      pool.add_kernel(kernel);
      pool.add_padding(Between(0, kernel / 2));
      if (strided) pool.add_stride(Between(1, 2));
    }
  }

  // One that broadcasts to the shape.
  Value Constant(const Shape& shape) {
    v1::Node node;
    v1::Parameter& parameter = *node.mutable_parameter();
    for (const int64_t size : std::span(shape).last(Between(1, shape.size()))) {
      parameter.add_shape(OneIn(3) ? 1 : size);
    }
    parameter.set_mean(0.5);
    parameter.set_deviation(0.5);
    Add(std::move(node), {});
    return values_.back();
  }

  RandomStream random_;
  int motif_;  // That ends the trunk, so that each comes once in so many seeds.
  v1::GraphSpec graph_;
  std::vector<Value> values_;
  std::vector<std::pair<v1::Node, Shape>> layers_;  // That own tensors, with their inputs' shapes.
};

}  // namespace

RandomGraph MakeRandomGraph(uint64_t seed) { return Generator(seed).Generate(); }

}  // namespace eligo
