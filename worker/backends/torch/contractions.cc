#include "worker/backends/torch/contractions.h"

#include <algorithm>

namespace eligo::torch_backend {

void SpendTrace(const TraceCoefficients& coefficients, const at::Tensor& gradient,
                const at::Tensor& trace) {
  gradient.addmv_(trace.t(), coefficients.gradient.select(1, 0));
  trace.mul_(coefficients.carry.narrow(1, 0, 1));
}

void AddSamples(SampleGradients u, const TraceCoefficients& coefficients,
                const at::Tensor& gradient, const at::Tensor& trace) {
  const int64_t envs = coefficients.gradient.size(0);
  const int64_t samples = coefficients.gradient.numel();

  // With many places, as in most convolutions, a sample's product is no larger than its factors.
  // Forming it once then serves both contractions.
  if (u.inputs.defined() && u.errors.size(1) >= std::min(u.errors.size(2), u.inputs.size(2))) {
    // With one place it is a broadcast, where a GPU would run a batch of tiny products.
    const at::Tensor errors = u.errors.transpose(1, 2);
    u = {errors.size(2) == 1 ? errors.mul(u.inputs) : errors.bmm(u.inputs)};
  }
  if (!u.inputs.defined()) {
    const at::Tensor rows = u.errors.reshape({samples, -1}).contiguous();
    if (gradient.defined()) gradient.addmv_(rows.t(), coefficients.gradient.view({samples}));
    if (trace.defined()) {
      trace.unsqueeze(1).baddbmm_(coefficients.carry.unsqueeze(1),
                                  rows.view({envs, -1, rows.size(1)}));
    }
    return;
  }

  const int64_t rows = u.errors.size(2);
  const int64_t columns = u.inputs.size(2);
  const at::Tensor errors = u.errors.contiguous();
  const at::Tensor inputs = u.inputs.contiguous();
  const auto scaled = [&](const at::Tensor& by) { return errors.mul(by.view({samples, 1, 1})); };
  if (gradient.defined()) {
    gradient.view({rows, columns})
        .addmm_(scaled(coefficients.gradient).reshape({-1, rows}).t(), inputs.view({-1, columns}));
  }
  if (trace.defined()) {
    trace.view({envs, rows, columns})
        .baddbmm_(scaled(coefficients.carry).reshape({envs, -1, rows}).transpose(1, 2),
                  inputs.view({envs, -1, columns}));
  }
}

}  // namespace eligo::torch_backend
