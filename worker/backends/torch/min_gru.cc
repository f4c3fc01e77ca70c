#include "worker/backends/torch/min_gru.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>

#include <vector>

namespace eligo::torch_backend {

at::Tensor Remember(Call& call) {
  const int64_t size = call.state.size(1);
  const at::Tensor gates = call.inputs[0].view({call.state.size(0), -1, 2 * size});
  call.gate = gates.slice(2, 0, size).sigmoid();
  std::vector<at::Tensor> changes;
  std::vector<at::Tensor> states;
  for (int64_t step = 0; step < gates.size(1); ++step) {
    const at::Tensor before =
        step == 0 ? call.state : states.back().masked_fill(call.ended.select(1, step - 1), 0);
    changes.push_back(gates.select(1, step).slice(1, size).sub(before));
    states.push_back(before.addcmul(call.gate.select(1, step), changes.back()));
  }
  call.change = at::stack(changes, 1);
  return at::stack(states, 1).flatten(0, 1);
}

GateErrors RememberBackward(const Call& call, const at::Tensor& errors) {
  const at::Tensor kept = call.gate.neg().add_(1);
  const at::Tensor given = errors.defined() ? errors.reshape(kept.sizes()) : errors;
  at::Tensor error = kept.new_full(call.state.sizes(), errors.defined() ? 0 : 1);
  std::vector<at::Tensor> totals(kept.size(1));
  for (int64_t step = kept.size(1); step-- > 0;) {
    totals[step] = error.masked_fill(call.ended.select(1, step), 0);
    if (given.defined()) totals[step].add_(given.select(1, step));
    error = totals[step].mul(kept.select(1, step));
  }
  const at::Tensor at_u = at::stack(totals, 1).mul_(call.gate);
  return {at::cat({at_u.mul(kept).mul_(call.change), at_u}, 2), error.repeat({1, 2})};
}

void Sensitivities::Move(const Call& call) const {
  const auto [at_gates, at_first] = RememberBackward(call, {});
  const at::Tensor inputs = call.inputs[1].reshape({at_gates.size(0), at_gates.size(1), -1});
  by_weight.mul_(at_first.unsqueeze(2)).baddbmm_(at_gates.transpose(1, 2), inputs);
  by_bias.mul_(at_first).add_(at_gates.sum(1));
}

}  // namespace eligo::torch_backend
