#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <map>
#include <span>
#include <vector>

#include "worker/backends/backend.h"
#include "worker/backends/torch/operations.h"
#include "worker/backends/torch/traces.h"
#include "worker/backends/trace_layout.h"

namespace eligo::torch_backend {

// A graph's parameters and traces on one device: what Backend does, on tensors. A rollout's tensors
// hold each environment's steps together. Only saving and restoring wait for the device, so a CUDA
// graph can record the rest. Call it within Guarded.
class Model {
 public:
  // Allocates nothing on the device.
  Model(Graph graph, BackendConfig config);
  void Allocate();

  const Graph& graph() const { return graph_; }
  const BackendConfig& config() const { return config_; }
  const at::TensorOptions& options() const { return options_; }
  const Node* const& running() const { return running_; }

  // From any device. Pinned memory must stay as it is until the device has caught up.
  void SetParameters(const at::Tensor& parameters);

  // Of any number of observations: [n, policy size] and [n, 1].
  at::Tensor Policy(const at::Tensor& observations);
  at::Tensor Values(const at::Tensor& observations);

  // Runs the whole graph over the rollout, for Learn. [envs, steps, size] → values [envs, steps]
  at::Tensor Record(const at::Tensor& observations);

  // Takes seeds [envs·steps, size of the head's output], moves the traces on, and overwrites the
  // gradient.
  void Learn(std::array<at::Tensor, kHeads> seeds, const std::array<TraceWeights, kHeads>& weights);
  const at::Tensor& gradient() const { return gradient_; }

  // In Backend's form.
  void SaveTraces(std::span<std::byte> traces) const;
  void RestoreTraces(std::span<const std::byte> traces);
  at::Tensor TraceSquareSum() const;

 private:
  using Heads = std::array<bool, kHeads>;  // A set of heads, by Head.

  struct Trace {
    at::Tensor values;              // [envs, size]
    const Shape* kernel = nullptr;  // If it is of a conv2d's weight.
  };

  bool IsLearned(int slot) const { return slot != kNone && !graph_.gradient[slot].unset; }
  bool AnyInputLearns(const Node& node) const;
  // Where one trace lies in the saved form.
  at::Tensor Columns(const std::byte* saved, int64_t offset, const at::Tensor& trace) const;
  // The trace that a pass over these heads adds to. Undefined if there is none.
  at::Tensor TraceOf(int slot, Heads heads) const;
  // The forward pass of what the heads need, by node.
  std::vector<Call> Run(Heads heads, const at::Tensor& observations);
  // One backward pass over the rollout, for heads that have the same weights.
  void Backward(Heads heads, const std::array<at::Tensor, kHeads>& seeds,
                const TraceWeights& weights);

  const Graph graph_;
  const BackendConfig config_;
  const TraceLayout layout_;
  std::vector<bool> learns_;      // By node: whether it or anything before it has a learned tensor.
  std::map<int, Shape> kernels_;  // The weights of conv2d nodes, by slot.

  at::TensorOptions options_;
  at::Tensor parameters_;
  at::Tensor gradient_;
  std::vector<at::Tensor> tensors_;    // By slot, views of parameters_ in their shapes.
  std::vector<at::Tensor> gradients_;  // By slot, flat views of gradient_.
  std::map<int64_t, Trace> traces_;    // By offset in the layout.

  std::vector<Call> rollout_;      // From Record to Learn.
  const Node* running_ = nullptr;  // What an exception is blamed on.
};

}  // namespace eligo::torch_backend
