#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <functional>
#include <map>
#include <vector>

#include "worker/backends/torch/contractions.h"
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

  // Of any number of observations: [n, policy size] and [n, 1].
  at::Tensor Policy(const at::Tensor& observations);
  at::Tensor Values(const at::Tensor& observations);

  // Runs the whole graph over the rollout, for Backward. [envs, steps, size] → values [envs, steps]
  at::Tensor Record(const at::Tensor& observations);

  // One backward pass over the recorded rollout, for heads that have the same coefficients. It adds
  // to the gradient, and to whichever trace `trace_of` gives for an entry.
  void AddBackward(Heads heads, const OutputGradients& output_gradients,
                   const TraceCoefficients& coefficients,
                   const std::function<at::Tensor(int)>& trace_of);
  // The passes of one gradient come between these.
  void BeginGradient() { gradient_.zero_(); }
  void EndGradient();
  // All three, for a plain gradient.
  void Backward(const OutputGradients& output_gradients);

  const at::Tensor& gradient() const { return gradient_; }
  // The weight's shape if that entry is a conv2d's, which is kept in another order; or else null.
  const Shape* KernelOf(int entry) const;

 private:
  bool IsLearned(int entry) const { return entry != kNone && !graph_.gradient[entry].unset; }
  bool AnyInputLearns(const Node& node) const;
  // The forward pass of what the heads need, by node.
  std::vector<Call> Run(Heads heads, const at::Tensor& observations);

  const Graph graph_;
  const NetworkConfig config_;
  std::vector<bool> learns_;      // By node: whether it or anything before it has a learned tensor.
  std::map<int, Shape> kernels_;  // The weights of conv2d nodes, by entry.

  at::TensorOptions options_;
  at::Tensor parameters_;
  at::Tensor gradient_;
  std::vector<at::Tensor> tensors_;    // By entry, views of parameters_ in their shapes.
  std::vector<at::Tensor> gradients_;  // By entry, flat views of gradient_.

  std::vector<Call> rollout_;      // From Record to EndGradient.
  const Node* running_ = nullptr;  // What an exception is blamed on.
};

inline constexpr Model::Heads kActorOnly = {true, false};
inline constexpr Model::Heads kCriticOnly = {false, true};
inline constexpr Model::Heads kBothHeads = {true, true};

}  // namespace eligo::torch_backend
