#include "tests/worker/algorithms/literal_model.h"

#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>

namespace eligo {
namespace {

using at::Tensor;
using Optional = std::optional<Tensor>;

std::vector<int64_t> Widen(const google::protobuf::RepeatedField<int32_t>& values) {
  return {values.begin(), values.end()};
}

Tensor Conv2d(const v1::Conv2d& spec, const Tensor& x, const Tensor& weight, const Optional& bias) {
  const std::vector<int64_t> stride =
      spec.stride().empty() ? std::vector<int64_t>{1} : Widen(spec.stride());
  const v1::Padding& padding = spec.padding();
  if (padding.mode() == v1::PADDING_MODE_SAME) return at::conv2d(x, weight, bias, stride, "same");
  return at::conv2d(
      x, weight, bias, stride,
      padding.has_each() ? Widen(padding.each().values()) : std::vector<int64_t>{padding.all()});
}

Optional Elementwise(const v1::Node& node, const Tensor& x) {
  if (node.has_tanh()) return x.tanh();
  if (node.has_relu()) return x.relu();
  if (node.has_leaky_relu()) return at::leaky_relu(x);
  if (node.has_gelu()) return at::gelu(x);
  if (node.has_sigmoid()) return x.sigmoid();
  if (node.has_elu()) return at::elu(x);
  if (node.has_silu()) return at::silu(x);
  if (node.has_softplus()) return at::softplus(x, /*beta=*/1, /*threshold=*/500);
  if (node.has_exp()) return x.exp();
  if (node.has_log()) return x.log();
  if (node.has_sqrt()) return x.sqrt();
  if (node.has_abs()) return x.abs();
  if (node.has_reciprocal()) return x.reciprocal();
  if (node.has_trunc()) return x.trunc();
  if (node.has_positive()) return x.gt(0).to(at::kDouble);
  if (node.has_detach()) return x.detach();
  if (const v1::Clamp& clamp = node.clamp(); node.has_clamp()) {
    return x.clamp(clamp.has_min() ? clamp.min() : -HUGE_VAL,
                   clamp.has_max() ? clamp.max() : HUGE_VAL);
  }
  return std::nullopt;
}

// One axis after another, from the last, gives the first of the largest values.
Tensor Max(const v1::Reduction& spec, Tensor x) {
  for (int64_t axis = x.dim() - 1, rank = x.dim(); axis >= 0; --axis) {
    const auto names = [&](int given) { return (given + rank) % rank == axis; };
    if (spec.axes().empty() || std::ranges::any_of(spec.axes(), names)) {
      x = std::get<0>(x.max(axis, spec.keep_axes()));
    }
  }
  return x;
}

// The operations that pick or weigh some of their input's values.
Optional Selection(const v1::Node& node, const Tensor& x) {
  if (node.has_max()) return Max(node.max(), x);
  if (const v1::Slice& slice = node.slice(); node.has_slice()) {
    return x.slice(slice.axis(), slice.start(),
                   slice.has_stop() ? slice.stop() : x.size(slice.axis()));
  }
  if (node.has_softmax()) {
    const Tensor none = x.isneginf().all(node.softmax().axis(), /*keepdim=*/true);
    return x.masked_fill(none, 0).softmax(node.softmax().axis()).masked_fill(none, 0);
  }
  if (!node.has_max_pool2d() && !node.has_avg_pool2d()) return std::nullopt;
  const v1::Pool2d& pool = node.has_max_pool2d() ? node.max_pool2d() : node.avg_pool2d();
  const auto padding = pool.padding().empty() ? std::vector<int64_t>{0} : Widen(pool.padding());
  return node.has_max_pool2d()
             ? at::max_pool2d(x, Widen(pool.kernel()), Widen(pool.stride()), padding)
             : at::avg_pool2d(x, Widen(pool.kernel()), Widen(pool.stride()), padding);
}

Tensor Single(const v1::Node& node, const std::vector<Tensor>& inputs, const Optional& weight,
              const Optional& bias) {
  if (node.has_parameter()) return *weight;
  if (const v1::Constant& constant = node.constant(); node.has_constant()) {
    const Tensor values =
        at::tensor(std::vector(constant.values().begin(), constant.values().end()), at::kDouble);
    return constant.shape().empty() ? values : values.view(Widen(constant.shape()));
  }
  Tensor x = inputs.front();
  if (node.has_linear()) return at::linear(x, *weight, bias);
  if (node.has_conv1d()) {
    const Tensor kernels = weight->view({weight->size(0), -1, x.size(1)}).transpose(1, 2);
    return at::conv1d(x.t(), kernels, bias, node.conv1d().stride()).t();
  }
  if (node.has_row_conv()) {
    return at::conv1d(x.t(), weight->unsqueeze(1), bias, node.row_conv().stride(),
                      node.row_conv().padding(), /*dilation=*/1, /*groups=*/x.size(1))
        .t();
  }
  if (node.has_conv2d()) return Conv2d(node.conv2d(), x, *weight, bias);
  if (node.has_layer_norm()) {
    return at::layer_norm(x, x.sizes().slice(x.dim() - node.layer_norm().axes()), weight, bias,
                          node.layer_norm().epsilon());
  }
  if (const Optional result = Elementwise(node, x)) return *result;
  if (const Optional result = Selection(node, x)) return *result;
  if (node.has_embedding()) return at::embedding(weight->t(), x.to(at::kLong));
  if (node.has_where()) return inputs[1].where(x.ne(0), inputs[2]);
  if (node.has_matmul()) return x.matmul(inputs[1]);
  if (node.has_concat()) return at::cat(inputs, node.concat().axis());
  if (node.has_permute()) return x.permute(Widen(node.permute().axes()));
  if (node.has_reshape()) return x.reshape(Widen(node.reshape().shape()));
  if (node.has_flatten()) return x.flatten();
  if (node.has_sum()) return x.sum(Widen(node.sum().axes()), node.sum().keep_axes());
  if (node.has_mean()) return x.mean(Widen(node.mean().axes()), node.mean().keep_axes());
  if (node.has_weighted_sum()) x = x.mul(node.weighted_sum().weights(0));
  for (size_t i = 1; i < inputs.size(); ++i) {
    if (node.has_add()) x = x.add(inputs[i]);
    if (node.has_multiply()) x = x.mul(inputs[i]);
    if (node.has_weighted_sum()) x = x.add(inputs[i].mul(node.weighted_sum().weights(i)));
  }
  if (node.has_add() || node.has_multiply() || node.has_weighted_sum()) return x;
  throw std::logic_error("the literal model lacks the operation of " + node.name());
}

const v1::Node* FindNode(const v1::GraphSpec& graph, const std::string& reference) {
  const auto found =
      std::ranges::find(graph.nodes(), reference.substr(0, reference.find(':')), &v1::Node::name);
  return found == graph.nodes().end() ? nullptr : &*found;
}

bool LiesBelow(const v1::GraphSpec& graph, const v1::Node& lower, const v1::Node& upper) {
  return std::ranges::any_of(upper.inputs(), [&](const std::string& input) {
    const v1::Node* node = FindNode(graph, input);
    return node == &lower || (node != nullptr && LiesBelow(graph, lower, *node));
  });
}

std::string OwnerOf(const v1::Node& node) {
  return node.parameters().empty() ? node.name() : node.parameters();
}

}  // namespace

void LiteralState::Reattach(const v1::GraphSpec& graph, const NamedTensors& parameters,
                            bool carried) {
  for (const auto& [name, steps] : std::exchange(past_, {})) {
    const v1::Node& node = *FindNode(graph, name);
    const bool exact = carried && std::ranges::none_of(states_, [&](const auto& other) {
                         return LiesBelow(graph, node, *FindNode(graph, other.first));
                       });
    // The value that the tensor had then, with the derivative of today's. They are one if it has
    // stood still.
    const auto as_then = [&](const Tensor& then, const char* suffix) {
      const Tensor& leaf = parameters.at(OwnerOf(node) + suffix);
      return exact ? then.add(leaf.sub(leaf.detach())) : then;
    };
    states_[name] = Tensor();
    for (const auto& [x, weight, bias] : steps)
      Step(node, x, as_then(weight, ".weight"), as_then(bias, ".bias"));
  }
}

Tensor LiteralState::Step(const v1::Node& node, const Tensor& x, const Tensor& weight,
                          const Tensor& bias) {
  past_[node.name()].push_back({x.detach(), weight.detach(), bias.detach()});
  const std::vector<Tensor> gates = at::linear(x, weight, bias).chunk(2);
  const Tensor f = gates[0].sigmoid();
  Tensor& h = states_[node.name()];
  h = h.defined() ? f.neg().add(1).mul(h).add(f.mul(gates[1])) : f.mul(gates[1]);
  return h;
}

const LiteralState& LiteralModel::NextState() {
  Actor();
  Value();
  return state_;
}

LiteralModel::LiteralModel(const v1::GraphSpec& graph, const NamedTensors& parameters,
                           Tensor observation, LiteralState state)
    : graph_(graph),
      parameters_(parameters),
      results_{{"observation", {std::move(observation)}}},
      state_(std::move(state)) {}

std::vector<Tensor> LiteralModel::Results(const std::string& reference) {
  const size_t colon = reference.find(':');
  const std::string name = reference.substr(0, colon);
  if (!results_.contains(name)) {
    std::vector<Tensor> results = Compute(*FindNode(graph_, name));
    results_[name] = std::move(results);
  }
  if (colon == std::string::npos) return results_[name];
  return {results_[name].at(std::stoi(reference.substr(colon + 1)))};
}

std::vector<Tensor> LiteralModel::Compute(const v1::Node& node) {
  std::vector<Tensor> inputs;
  for (const std::string& input : node.inputs()) {
    for (const Tensor& result : Results(input)) inputs.push_back(result);
  }
  if (const v1::Split& split = node.split(); node.has_split()) {
    return split.has_count() ? inputs.front().chunk(split.count(), split.axis())
                             : inputs.front().split_with_sizes(Widen(split.sizes()), split.axis());
  }
  const auto tensor = [&](const char* suffix) -> Optional {
    const auto found = parameters_.find(OwnerOf(node) + suffix);
    return found == parameters_.end() ? Optional() : found->second;
  };
  if (node.has_min_gru()) {
    return {
        at::cat({state_.Step(node, inputs[0], *tensor(".weight"), *tensor(".bias")), inputs[0]})};
  }
  return {Single(node, inputs, tensor(".weight"), tensor(".bias"))};
}

}  // namespace eligo
