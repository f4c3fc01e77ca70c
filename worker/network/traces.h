// The two contractions that turn a network's per-step gradients into a rollout's gradient and its
// carried traces (docs/algorithm.md). Each backend does them within its backward pass.
#pragma once

#include <array>
#include <span>

#include "absl/status/statusor.h"
#include "core/tensor/tensor_list.h"
#include "worker/network/trace_layout.h"

namespace eligo {

// For one head, with u[t, e] the gradient of output_gradient[t, e]·output[t, e], A the gradient
// coefficients, W the carry coefficients and c[e] the trace carried in:
//
//   gradient += Σe A[0, e]·c[e] + Σt,e A[t, e]·u[t, e]
//   c[e]      ←    W[0, e]·c[e] + Σt   W[t, e]·u[t, e]
//
// W[t, e] is 0 up to and including an environment's last ending in the rollout. Through a
// model's state, u[t, e] reaches back to earlier steps, as docs/memory.md says.
template <typename Real>
struct HeadTerms {
  std::span<const Real> output_gradient;       // [steps, envs, size of the head's output]
  std::span<const Real> gradient_coefficient;  // [steps, envs]
  std::span<const Real> carry_coefficient;     // [steps, envs]
};

// One trace for each of a network's environments. They start at zero.
template <typename Real>
class Traces {
 public:
  virtual ~Traces() = default;

  // After the network's BatchValues: overwrites `gradient`, and moves the traces on.
  virtual absl::Status Learn(const std::array<HeadTerms<Real>, kHeads>& terms,
                             TensorList& gradient) = 0;

  // As [envs, TraceLayout::size], in the same form for every backend.
  virtual absl::Status Save(std::span<Real> traces) const = 0;
  virtual absl::Status Restore(std::span<const Real> traces) = 0;
  // Without the sensitivities.
  virtual absl::StatusOr<double> SquareSum() const = 0;
};

}  // namespace eligo
