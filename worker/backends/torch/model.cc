#include "worker/backends/torch/model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <utility>

namespace eligo::torch_backend {
namespace {

using at::Tensor;

constexpr std::array kActorOnly = {true, false};
constexpr std::array kCriticOnly = {false, true};
constexpr std::array kBoth = {true, true};

bool Feeds(const Node& node, std::array<bool, kHeads> heads) {
  return (heads[kActor] && node.feeds[kActor]) || (heads[kCritic] && node.feeds[kCritic]);
}

Tensor Slot(const Tensor& list, const Manifest& manifest, int slot) {
  return list.narrow(0, manifest.offset(slot), manifest.size(slot));
}

}  // namespace

Model::Model(Graph graph, BackendConfig config)
    : graph_(std::move(graph)), config_(std::move(config)), layout_(graph_, config_) {
  for (const Node& node : graph_.nodes) {
    learns_.push_back(IsLearned(node.weight) || AnyInputLearns(node));
    if (std::holds_alternative<op::Conv2d>(node.operation)) {
      kernels_[node.weight] = graph_.parameters[node.weight].shape;
    }
  }
}

void Model::Allocate() {
  options_ =
      at::TensorOptions(graph_.parameters.type() == DataType::kFloat32 ? at::kFloat : at::kDouble)
          .device(at::Device(config_.device));
  parameters_ = at::empty({graph_.parameters.total_size()}, options_);
  gradient_ = at::empty({graph_.gradient.total_size()}, options_);
  for (int slot = 0; slot < graph_.parameters.slots(); ++slot) {
    const Shape* kernel = kernels_.contains(slot) ? &kernels_[slot] : nullptr;
    const Shape& shape = graph_.parameters[slot].shape;
    tensors_.push_back(
        Slot(parameters_, graph_.parameters, slot).view(kernel ? Shape{shape[0], -1} : shape));
    gradients_.push_back(Slot(gradient_, graph_.gradient, slot));
    for (const int64_t offset : layout_.offsets[slot]) {
      if (offset == kNone || traces_.contains(offset)) continue;
      traces_[offset] = {at::zeros({config_.envs, graph_.gradient.size(slot)}, options_), kernel};
    }
  }
}

void Model::SetParameters(const Tensor& parameters) {
  parameters_.copy_(parameters, /*non_blocking=*/true);
  for (const auto& [slot, shape] : kernels_) {
    tensors_[slot].copy_(KernelsToWorkingOrder(shape, tensors_[slot]));
  }
}

Tensor Model::Policy(const Tensor& observations) {
  const std::vector<Call> calls = Run(kActorOnly, observations);
  std::vector<Tensor> parts;
  parts.reserve(graph_.policy.size());
  for (const int node : graph_.policy) parts.push_back(calls[node].output);
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

Tensor Model::Values(const Tensor& observations) {
  return Run(kCriticOnly, observations)[graph_.value].output;
}

Tensor Model::Record(const Tensor& observations) {
  rollout_ = Run(kBoth, observations);
  return rollout_[graph_.value].output.reshape({config_.envs, config_.steps});
}

void Model::Learn(std::array<Tensor, kHeads> seeds,
                  const std::array<TraceWeights, kHeads>& weights) {
  gradient_.zero_();
  if (config_.equal_decay) {
    Backward(kBoth, seeds, weights[kActor]);
  } else if (config_.carry_traces) {
    Backward(kActorOnly, seeds, weights[kActor]);
    Backward(kCriticOnly, seeds, weights[kCritic]);
  } else {
    // Nothing is carried, so each head's weights can go into its seeds.
    for (const Head head : {kActor, kCritic}) {
      seeds[head] = seeds[head].mul(weights[head].gradient.reshape({-1, 1}));
    }
    Backward(kBoth, seeds, {.gradient = at::ones({config_.envs, config_.steps}, options_)});
  }
  rollout_.clear();
  for (const auto& [slot, shape] : kernels_) {
    if (IsLearned(slot)) gradients_[slot].copy_(KernelsToStoredOrder(shape, gradients_[slot]));
  }
}

void Model::SaveTraces(std::span<std::byte> traces) const {
  for (const auto& [offset, trace] : traces_) {
    const auto& [values, kernel] = trace;
    Columns(traces.data(), offset, values)
        .copy_(kernel ? KernelsToStoredOrder(*kernel, values) : values);
  }
}

void Model::RestoreTraces(std::span<const std::byte> traces) {
  for (const auto& [offset, trace] : traces_) {
    const auto& [values, kernel] = trace;
    values.copy_(Columns(traces.data(), offset, values));
    if (kernel) values.copy_(KernelsToWorkingOrder(*kernel, values));
  }
}

Tensor Model::TraceSquareSum() const {
  Tensor sum = at::zeros({}, options_.dtype(at::kDouble));
  // Row by row first, so that no copy of a trace is made.
  for (const auto& [offset, trace] : traces_) {
    sum.add_(trace.values.norm(2, 1).to(at::kDouble).square().sum());
  }
  return sum;
}

bool Model::AnyInputLearns(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](int input) { return learns_[input]; });
}

Tensor Model::Columns(const std::byte* saved, int64_t offset, const Tensor& trace) const {
  return at::from_blob(const_cast<std::byte*>(saved), {config_.envs, layout_.size},
                       trace.scalar_type())
      .narrow(1, offset, trace.size(1));
}

Tensor Model::TraceOf(int slot, Heads heads) const {
  for (const Head head : {kActor, kCritic}) {
    const int64_t offset = layout_.offsets[slot][head];
    if (heads[head] && offset != kNone) return traces_.at(offset).values;
  }
  return {};
}

std::vector<Call> Model::Run(Heads heads, const Tensor& observations) {
  const int64_t batch = observations.numel() / graph_.observation_size();
  std::vector<Call> calls(graph_.nodes.size());
  calls[0].output = observations.view(Batched(batch, graph_.nodes[0].shape));
  for (size_t i = 1; i < calls.size(); ++i) {
    const Node& node = graph_.nodes[i];
    if (!Feeds(node, heads)) continue;
    Call& call = calls[i];
    running_ = call.node = &node;
    for (const int input : node.inputs) call.inputs.push_back(calls[input].output);
    if (node.weight != kNone) call.weight = tensors_[node.weight];
    if (node.bias != kNone) call.bias = tensors_[node.bias];
    if (node.inputs.empty()) call.output = call.weight.expand(Batched(batch, node.shape));
    Forward(call);
  }
  running_ = nullptr;
  return calls;
}

void Model::Backward(Heads heads, const std::array<Tensor, kHeads>& seeds,
                     const TraceWeights& weights) {
  for (int slot = 0; slot < graph_.gradient.slots(); ++slot) {
    const Tensor trace = TraceOf(slot, heads);
    if (trace.defined()) SpendTrace(weights, gradients_[slot], trace);
  }

  std::vector<Tensor> errors(graph_.nodes.size());
  const auto add_error = [&](int node, const Tensor& error) {
    if (learns_[node]) errors[node] = errors[node].defined() ? errors[node].add(error) : error;
  };
  if (heads[kActor]) {
    int64_t start = 0;
    for (const int node : graph_.policy) {
      const int64_t size = ElementCount(graph_.nodes[node].shape);
      add_error(node, seeds[kActor].narrow(1, std::exchange(start, start + size), size));
    }
  }
  if (heads[kCritic]) add_error(graph_.value, seeds[kCritic]);

  for (size_t i = errors.size(); i-- > 0;) {
    const Tensor error = std::move(errors[i]);
    if (!error.defined()) continue;
    const Node& node = *(running_ = &graph_.nodes[i]);
    const Call& call = rollout_[i];
    if (IsLearned(node.weight)) {
      AddSamples(WeightGradients(call, error), weights, gradients_[node.weight],
                 TraceOf(node.weight, heads));
    }
    if (IsLearned(node.bias)) {
      AddSamples(BiasGradients(call, error), weights, gradients_[node.bias],
                 TraceOf(node.bias, heads));
    }
    if (!AnyInputLearns(node)) continue;
    const std::vector<Tensor> input_errors = InputErrors(call, error);
    for (size_t k = 0; k < input_errors.size(); ++k) add_error(node.inputs[k], input_errors[k]);
  }
  running_ = nullptr;
}

}  // namespace eligo::torch_backend
