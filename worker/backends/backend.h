// The part of a rollout that depends on the model: forward passes, and the two contractions that
// turn per-step gradients into the rollout's gradient and its carried traces (docs/algorithm.md).
#pragma once

#include <array>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "core/tensor_list.h"
#include "worker/model/graph.h"

namespace eligo {

struct BackendConfig {
  int envs = 1;
  int steps = 1;
  bool carry_traces = true;
  // Both heads decay alike, so a parameter that they share needs one trace for the two.
  bool equal_decay = false;
  std::string device = "cpu";
};

// For one head, with u[t, e] the gradient of seed[t, e]·output[t, e] and c[e] the trace carried in:
//
//   gradient += Σe gradient_weight[0, e]·c[e] + Σt,e gradient_weight[t, e]·u[t, e]
//   c[e]      ←    carry_weight[0, e]·c[e]    + Σt   carry_weight[t, e]·u[t, e]
//
// carry_weight[t, e] is 0 up to and including an environment's last ending in the rollout.
template <typename Real>
struct HeadTerms {
  std::span<const Real> seeds;            // [steps, envs, size of the head's output]
  std::span<const Real> gradient_weight;  // [steps, envs]
  std::span<const Real> carry_weight;     // [steps, envs]
};

// One shard's model and traces. A rollout is SetParameters, Act for each step in order, Evaluate
// and Learn. Its numbers depend on these calls' arguments alone. Not thread-safe, and it computes
// on the calling thread. After an error, only the destructor may be called.
template <typename Real>
class Backend {
 public:
  virtual ~Backend() = default;

  // Keeps no reference to the list past Learn, so that the optimiser can write it in place.
  virtual absl::Status SetParameters(const TensorList& parameters) = 0;

  // observations [envs, observation size] → policy [envs, policy size]. A caller that never learns
  // may repeat step 0.
  virtual absl::Status Act(int step, std::span<const Real> observations,
                           std::span<Real> policy) = 0;

  // Writes the critic's `values` [steps, envs] of the observations that Act got, and `extra_values`
  // [n] of `extra_observations` [n, observation size], for any n up to (steps + 1)·envs.
  virtual absl::Status Evaluate(std::span<Real> values, std::span<const Real> extra_observations,
                                std::span<Real> extra_values) = 0;

  // Overwrites `gradient`, which has the graph's gradient manifest, and moves the traces on.
  virtual absl::Status Learn(const std::array<HeadTerms<Real>, kHeads>& terms,
                             TensorList& gradient) = 0;

  // The carried traces, as [envs, TraceLayout::size], in the same form for every backend. They
  // start at zero. The spans are empty if traces are truncated.
  virtual absl::Status SaveTraces(std::span<Real> traces) const = 0;
  virtual absl::Status RestoreTraces(std::span<const Real> traces) = 0;
  virtual absl::StatusOr<double> TraceSquareSum() const = 0;
};

}  // namespace eligo
