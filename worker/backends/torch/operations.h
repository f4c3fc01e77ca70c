// Each operation's forward and backward pass on LibTorch. Every tensor but a parameter has the
// batch as its first dimension, and no argument is written to. LibTorch's exceptions pass through.
//
// Autograd would sum a parameter's gradient over the batch, and traces need it by environment.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "worker/model/graph.h"

namespace eligo::torch_backend {

// One node applied to one batch.
struct Call {
  const Node* node = nullptr;
  std::vector<at::Tensor> inputs;
  at::Tensor weight;  // Undefined where the node has none.
  at::Tensor bias;
  // Of a MinGru: its part of the states before the batch, [envs, size]. Unless each sample is an
  // environment of its own, also whether the episode ends at each, [envs, steps, 1].
  at::Tensor state;
  at::Tensor ended;

  // Set by Forward.
  at::Tensor output;
  at::Tensor patches;  // What the weight multiplied.
  at::Tensor mean;     // Of a layer norm or a batch norm.
  at::Tensor inverse_deviation;
  at::Tensor winners;  // Of a maximum: where each came from.
  at::Tensor gate;     // Of a MinGru, each [envs, steps, size]: f,
  at::Tensor change;   // and u less the state before.
};

// The gradient of one tensor for each sample, left in factors where that is smaller.
struct SampleGradients {
  // Without `inputs`, the gradients themselves, as [batch, ...]. With them [batch, places, rows],
  // and a sample's gradient is the sum over places of the outer product of error and input.
  at::Tensor errors;
  at::Tensor inputs;  // [batch, places, columns]
};

void Forward(Call& call);

// These take a call that went through Forward, and the gradient at its output.
std::vector<at::Tensor> InputErrors(const Call& call, const at::Tensor& error);
SampleGradients WeightGradients(const Call& call, const at::Tensor& error);
SampleGradients BiasGradients(const Call& call, const at::Tensor& error);

// A conv2d's weight is stored as [out, in, height, width], but here it is the matrix
// [out, height·width·in], and so are its gradients. These convert any number of such tensors.
at::Tensor KernelsToWorkingOrder(const Shape& weight, const at::Tensor& values);
at::Tensor KernelsToStoredOrder(const Shape& weight, const at::Tensor& values);

// [batch, shape...]
at::DimVector Batched(int64_t batch, at::IntArrayRef shape);

}  // namespace eligo::torch_backend
