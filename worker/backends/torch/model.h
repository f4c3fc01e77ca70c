#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <map>
#include <vector>

#include "worker/backends/torch/contractions.h"
#include "worker/backends/torch/min_gru.h"
#include "worker/backends/torch/operations.h"
#include "worker/network/network.h"

namespace eligo::torch_backend {

// A graph's parameters on one device: what Network does, on tensors. A rollout's tensors
// hold each environment's steps together. Nothing waits for the device, so a CUDA graph can record
// it. Call it within Guarded.
class Model {
 public:
  using Heads = std::array<bool, kHeads>;                  // A set of heads, by Head.
  using OutputGradients = std::array<at::Tensor, kHeads>;  // Each [envs·steps, size of the output].

  // Allocates nothing on the device.
  Model(Graph graph, NetworkConfig config);
  void Allocate();

  const Graph& graph() const { return graph_; }
  const NetworkConfig& config() const { return config_; }
  const at::TensorOptions& options() const { return options_; }
  const Node* const& running() const { return running_; }

  // From any device. Pinned memory must stay as it is until the device has caught up.
  void SetParameters(const at::Tensor& parameters);

  // Of any number of observations, each with its state if the model has one: [n, policy size] and
  // [n, 1]. Policy moves the states on.
  at::Tensor Policy(const at::Tensor& observations, const at::Tensor& states);
  at::Tensor Values(const at::Tensor& observations, const at::Tensor& states);

  // Runs the whole graph over the rollout's observations [envs, steps, size], for Backward. A model
  // with a state also needs that before the first step, and `ended` [envs, steps, 1] of booleans.
  void Record(const at::Tensor& observations, const at::Tensor& first_states,
              const at::Tensor& ended);
  // What that gave, each [envs·steps, size]. The states are those after each step, or undefined.
  at::Tensor RecordedPolicy() const { return PolicyOf(rollout_); }
  at::Tensor RecordedValues() const { return rollout_[graph_.value].output; }
  at::Tensor RecordedStates() const { return StatesOf(rollout_); }
  const Call& RecordedCall(int node) const { return rollout_[node]; }

  // What a backward pass has from before the rollout.
  struct Carried {
    std::map<int, at::Tensor> traces;            // By entry.
    std::map<int, Sensitivities> sensitivities;  // By node.
  };
  // One backward pass over the recorded rollout, for heads that have the same coefficients. It adds
  // to the gradient, and moves the traces on.
  void AddBackward(Heads heads, const OutputGradients& output_gradients,
                   const TraceCoefficients& coefficients, const Carried& carried);
  // The passes of one gradient come between these.
  void BeginGradient() { gradient_.zero_(); }
  void EndGradient();
  // All three, for a plain gradient.
  void Backward(const OutputGradients& output_gradients);

  const at::Tensor& gradient() const { return gradient_; }
  // Of the last backward pass, if the graph differentiates its input.
  const at::Tensor& input_gradient() const { return input_gradient_; }
  // The weight's shape if that entry is a conv2d's, which is kept in another order; or else null.
  const Shape* KernelOf(int entry) const;

 private:
  bool IsLearned(int entry) const { return entry != kNone && !graph_.gradient[entry].unset; }
  bool AnyInputLearns(const Node& node) const;
  // The forward pass of what the heads need, by node. The actor needs the whole state.
  std::vector<Call> Run(Heads heads, const at::Tensor& observations, const at::Tensor& states,
                        const at::Tensor& ended = {});
  at::Tensor PolicyOf(const std::vector<Call>& calls) const;
  at::Tensor StatesOf(const std::vector<Call>& calls) const;

  // Where a part of a backward pass goes.
  struct Targets {
    const TraceCoefficients& coefficients;
    const Carried& carried;
    bool gradient;
    bool traces;
  };
  void AddError(int node, const at::Tensor& error, std::vector<at::Tensor>& errors) const;
  // Takes the errors, by node, back through the nodes that feed the state, or else through the
  // others.
  void Propagate(bool feeds_state, const Targets& targets, std::vector<at::Tensor>& errors);
  // What the error at a MinGru's state owes to the steps before the rollout.
  void AddEarlierSteps(int node, const at::Tensor& error, const Targets& targets);

  const Graph graph_;
  const NetworkConfig config_;
  std::vector<bool> learns_;      // By node: whether it or anything before it has a learned tensor.
  std::map<int, Shape> kernels_;  // The weights of conv2d nodes, by entry.

  at::TensorOptions options_;
  at::Tensor parameters_;
  at::Tensor gradient_;
  at::Tensor input_gradient_;
  std::vector<at::Tensor> tensors_;    // By entry, views of parameters_ in their shapes.
  std::vector<at::Tensor> gradients_;  // By entry, flat views of gradient_.
  std::vector<at::Tensor> constants_;  // By node.

  std::vector<Call> rollout_;      // From Record to EndGradient.
  const Node* running_ = nullptr;  // What an exception is blamed on.
};

inline constexpr Model::Heads kActorOnly = {true, false};
inline constexpr Model::Heads kCriticOnly = {false, true};
inline constexpr Model::Heads kBothHeads = {true, true};

}  // namespace eligo::torch_backend
