// The scans of `min_gru`, and its sensitivities (docs/memory.md).
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/backends/torch/operations.h"

namespace eligo::torch_backend {

// The states after each sample, [batch, size].
at::Tensor Remember(Call& call);

struct GateErrors {
  at::Tensor at_gates;  // [envs, steps, 2·size]
  at::Tensor at_first;  // [envs, 2·size]: at the state before the first step, twice over.
};

// From the errors at the states after each sample. If those are undefined, the last step's is 1.
GateErrors RememberBackward(const Call& call, const at::Tensor& errors);

// The derivatives of each environment's state.
struct Sensitivities {
  // From before the call's rollout to after it.
  void Move(const Call& call) const;

  at::Tensor by_weight;  // [envs, 2·size, in]
  at::Tensor by_bias;    // [envs, 2·size]
};

}  // namespace eligo::torch_backend
