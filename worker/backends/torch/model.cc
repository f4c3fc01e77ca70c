#include "worker/backends/torch/model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>

#include <algorithm>
#include <utility>

namespace eligo::torch_backend {
namespace {

using at::Tensor;

bool Feeds(const Node& node, std::array<bool, kHeads> heads) {
  return (heads[kActor] && node.feeds[kActor]) || (heads[kCritic] && node.feeds[kCritic]);
}

Tensor Entry(const Tensor& list, const Manifest& manifest, int entry) {
  return list.narrow(0, manifest.offset(entry), manifest.size(entry));
}

}  // namespace

Model::Model(Graph graph, NetworkConfig config)
    : graph_(std::move(graph)), config_(std::move(config)) {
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
  for (int entry = 0; entry < graph_.parameters.entries(); ++entry) {
    const Shape* kernel = KernelOf(entry);
    const Shape& shape = graph_.parameters[entry].shape;
    tensors_.push_back(
        Entry(parameters_, graph_.parameters, entry).view(kernel ? Shape{shape[0], -1} : shape));
    gradients_.push_back(Entry(gradient_, graph_.gradient, entry));
  }
}

void Model::SetParameters(const Tensor& parameters) {
  parameters_.copy_(parameters, /*non_blocking=*/true);
  for (const auto& [entry, shape] : kernels_) {
    tensors_[entry].copy_(KernelsToWorkingOrder(shape, tensors_[entry]));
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
  rollout_ = Run(kBothHeads, observations);
  return rollout_[graph_.value].output.reshape({config_.envs, config_.steps});
}

void Model::Backward(const OutputGradients& output_gradients) {
  BeginGradient();
  AddBackward(kBothHeads, output_gradients,
              {.gradient = at::ones({config_.envs, config_.steps}, options_)},
              [](int /*entry*/) { return Tensor(); });
  EndGradient();
}

void Model::EndGradient() {
  rollout_.clear();
  for (const auto& [entry, shape] : kernels_) {
    if (IsLearned(entry)) gradients_[entry].copy_(KernelsToStoredOrder(shape, gradients_[entry]));
  }
}

const Shape* Model::KernelOf(int entry) const {
  const auto found = kernels_.find(entry);
  return found == kernels_.end() ? nullptr : &found->second;
}

bool Model::AnyInputLearns(const Node& node) const {
  return std::ranges::any_of(node.inputs, [&](int input) { return learns_[input]; });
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

void Model::AddBackward(Heads heads, const OutputGradients& output_gradients,
                        const TraceCoefficients& coefficients,
                        const std::function<Tensor(int)>& trace_of) {
  for (int entry = 0; entry < graph_.gradient.entries(); ++entry) {
    const Tensor trace = trace_of(entry);
    if (trace.defined()) SpendTrace(coefficients, gradients_[entry], trace);
  }

  std::vector<Tensor> errors(graph_.nodes.size());
  const auto add_error = [&](int node, const Tensor& error) {
    if (learns_[node]) errors[node] = errors[node].defined() ? errors[node].add(error) : error;
  };
  if (heads[kActor]) {
    int64_t start = 0;
    for (const int node : graph_.policy) {
      const int64_t size = ElementCount(graph_.nodes[node].shape);
      add_error(node, output_gradients[kActor].narrow(1, std::exchange(start, start + size), size));
    }
  }
  if (heads[kCritic]) add_error(graph_.value, output_gradients[kCritic]);

  for (size_t i = errors.size(); i-- > 0;) {
    const Tensor error = std::move(errors[i]);
    if (!error.defined()) continue;
    const Node& node = *(running_ = &graph_.nodes[i]);
    const Call& call = rollout_[i];
    if (IsLearned(node.weight)) {
      AddSamples(WeightGradients(call, error), coefficients, gradients_[node.weight],
                 trace_of(node.weight));
    }
    if (IsLearned(node.bias)) {
      AddSamples(BiasGradients(call, error), coefficients, gradients_[node.bias],
                 trace_of(node.bias));
    }
    if (!AnyInputLearns(node)) continue;
    const std::vector<Tensor> input_errors = InputErrors(call, error);
    for (size_t k = 0; k < input_errors.size(); ++k) add_error(node.inputs[k], input_errors[k]);
  }
  running_ = nullptr;
}

}  // namespace eligo::torch_backend
