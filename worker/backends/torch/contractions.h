// The two contractions of docs/algorithm.md, for one tensor. A batch holds each environment's steps
// together, so that an environment's part of it is a matrix.
#pragma once

#include <ATen/core/Tensor.h>

#include "worker/backends/torch/operations.h"

namespace eligo::torch_backend {

// A and W, each [envs, steps].
struct TraceCoefficients {
  at::Tensor gradient;
  at::Tensor carry;
};

// `gradient` is [size] and `trace` [envs, size], both contiguous.

// gradient += Σe A[e, 0]·trace[e], and then trace[e] ← W[e, 0]·trace[e].
void SpendTrace(const TraceCoefficients& coefficients, const at::Tensor& gradient,
                const at::Tensor& trace);

// gradient += Σe,t A[e, t]·u[e, t], and trace[e] += Σt W[e, t]·u[e, t]. Either may be undefined.
void AddSamples(SampleGradients u, const TraceCoefficients& coefficients,
                const at::Tensor& gradient, const at::Tensor& trace);

}  // namespace eligo::torch_backend
