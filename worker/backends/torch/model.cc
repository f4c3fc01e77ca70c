#include "worker/backends/torch/model.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/tensor.h>

#include <algorithm>
#include <utility>

namespace eligo::torch_backend {
namespace {

using at::Tensor;

bool Feeds(const Node& node, std::array<bool, kHeads> heads) {
  return (heads[kActor] && (node.feeds[kActor] || node.feeds_state)) ||
         (heads[kCritic] && node.feeds[kCritic]);
}

Tensor Entry(const Tensor& list, const Manifest& manifest, int entry) {
  return list.narrow(0, manifest.offset(entry), manifest.size(entry));
}

}  // namespace

Model::Model(Graph graph, NetworkConfig config)
    : graph_(std::move(graph)), config_(std::move(config)) {
  for (const Node& node : graph_.nodes) {
    learns_.push_back(learns_.empty() ? graph_.differentiates_input
                                      : IsLearned(node.weight) || AnyInputLearns(node));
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
  for (const Node& node : graph_.nodes) {
    const auto* constant = std::get_if<op::Constant>(&node.operation);
    constants_.push_back(
        constant ? at::tensor(constant->values, at::kDouble).view(node.shape).to(options_)
                 : Tensor());
  }
}

void Model::SetParameters(const Tensor& parameters) {
  parameters_.copy_(parameters, /*non_blocking=*/true);
  for (const auto& [entry, shape] : kernels_) {
    tensors_[entry].copy_(KernelsToWorkingOrder(shape, tensors_[entry]));
  }
}

Tensor Model::Policy(const Tensor& observations, const Tensor& states) {
  const std::vector<Call> calls = Run(kActorOnly, observations, states);
  if (graph_.state_size > 0) states.copy_(StatesOf(calls));
  return PolicyOf(calls);
}

Tensor Model::Values(const Tensor& observations, const Tensor& states) {
  return Run(kCriticOnly, observations, states)[graph_.value].output;
}

void Model::Record(const Tensor& observations, const Tensor& first_states, const Tensor& ended) {
  rollout_.clear();  // So that two passes never exist at once.
  rollout_ = Run(kBothHeads, observations, first_states, ended);
}

Tensor Model::PolicyOf(const std::vector<Call>& calls) const {
  std::vector<Tensor> parts;
  parts.reserve(graph_.policy.size());
  for (const int node : graph_.policy) parts.push_back(calls[node].output);
  return parts.size() == 1 ? parts.front() : at::cat(parts, 1);
}

Tensor Model::StatesOf(const std::vector<Call>& calls) const {
  std::vector<Tensor> parts;
  parts.reserve(graph_.recurrent.size());
  for (const int node : graph_.recurrent) {
    parts.push_back(calls[node].output.slice(1, 0, graph_.MinGruAt(node).size));
  }
  return parts.empty() ? Tensor() : at::cat(parts, 1);
}

void Model::Backward(const OutputGradients& output_gradients) {
  BeginGradient();
  AddBackward(graph_.value == kNone ? kActorOnly : kBothHeads, output_gradients,
              {.gradient = at::ones({config_.envs, config_.steps}, options_)}, {});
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

std::vector<Call> Model::Run(Heads heads, const Tensor& observations, const Tensor& states,
                             const Tensor& ended) {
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
    if (node.inputs.empty()) {
      call.output =
          (node.weight != kNone ? call.weight : constants_[i]).expand(Batched(batch, node.shape));
    }
    if (const auto* gru = std::get_if<op::MinGru>(&node.operation)) {
      call.state = states.narrow(1, gru->start, gru->size);
      call.ended = ended;
    }
    Forward(call);
  }
  running_ = nullptr;
  return calls;
}

void Model::AddBackward(Heads heads, const OutputGradients& output_gradients,
                        const TraceCoefficients& coefficients, const Carried& carried) {
  for (const auto& [entry, trace] : carried.traces)
    SpendTrace(coefficients, gradients_[entry], trace);

  std::vector<Tensor> errors(graph_.nodes.size());
  if (heads[kActor]) {
    int64_t start = 0;
    for (const int node : graph_.policy) {
      const int64_t size = ElementCount(graph_.nodes[node].shape);
      AddError(node, output_gradients[kActor].narrow(1, std::exchange(start, start + size), size),
               errors);
    }
  }
  if (heads[kCritic]) AddError(graph_.value, output_gradients[kCritic], errors);
  Propagate(/*feeds_state=*/false, {coefficients, carried, true, true}, errors);
  if (graph_.state_size == 0) return;

  // From here on the errors of different steps meet, so they must get their coefficients first.
  // That takes one pass for the gradient and one for the traces.
  const Tensor ones = at::ones({config_.envs, config_.steps}, options_);
  for (const bool for_traces : {false, true}) {
    if (for_traces && carried.traces.empty()) break;
    std::vector<Tensor> weighted = errors;
    for (Tensor& error : weighted) {
      if (!error.defined()) continue;
      const Tensor& by = for_traces ? coefficients.carry : coefficients.gradient;
      error = error.mul(by.reshape(Batched(-1, Shape(error.dim() - 1, 1))));
    }
    Propagate(/*feeds_state=*/true, {{ones, ones}, carried, !for_traces, for_traces}, weighted);
  }
}

void Model::AddError(int node, const Tensor& error, std::vector<Tensor>& errors) const {
  if (learns_[node]) errors[node] = errors[node].defined() ? errors[node].add(error) : error;
}

void Model::Propagate(bool feeds_state, const Targets& targets, std::vector<Tensor>& errors) {
  const auto add = [&](int entry, const SampleGradients& samples) {
    const auto trace = targets.carried.traces.find(entry);
    AddSamples(samples, targets.coefficients, targets.gradient ? gradients_[entry] : Tensor(),
               targets.traces && trace != targets.carried.traces.end() ? trace->second : Tensor());
  };
  for (int i = std::ssize(errors); i-- > 0;) {
    if (!errors[i].defined() || graph_.nodes[i].feeds_state != feeds_state) continue;
    const Tensor error = std::exchange(errors[i], {});
    if (i == 0) input_gradient_ = error;
    const Node& node = *(running_ = &graph_.nodes[i]);
    const Call& call = rollout_[i];
    if (IsLearned(node.weight)) add(node.weight, WeightGradients(call, error));
    if (IsLearned(node.bias)) add(node.bias, BiasGradients(call, error));
    if (targets.carried.sensitivities.contains(i)) AddEarlierSteps(i, error, targets);
    if (!AnyInputLearns(node)) continue;
    const std::vector<Tensor> input_errors = InputErrors(call, error);
    for (size_t k = 0; k < input_errors.size(); ++k)
      AddError(node.inputs[k], input_errors[k], errors);
  }
  running_ = nullptr;
}

void Model::AddEarlierSteps(int node, const Tensor& error, const Targets& targets) {
  const Tensor at_first =
      RememberBackward(rollout_[node], error.slice(1, 0, graph_.MinGruAt(node).size)).at_first;
  const auto add = [&](int entry, const Tensor& rows) {
    targets.traces ? targets.carried.traces.at(entry).add_(rows)
                   : gradients_[entry].add_(rows.sum(0));
  };
  const auto& [by_weight, by_bias] = targets.carried.sensitivities.at(node);
  add(graph_.GatesOf(node).weight, by_weight.mul(at_first.unsqueeze(2)).flatten(1));
  add(graph_.GatesOf(node).bias, by_bias.mul(at_first));
}

}  // namespace eligo::torch_backend
