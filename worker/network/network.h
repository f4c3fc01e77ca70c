#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/tensor/tensor_list.h"
#include "worker/model/graph.h"
#include "worker/network/traces.h"

namespace eligo {

// A network's batch is `steps` consecutive steps of each of `envs` environments.
struct NetworkConfig {
  int envs = 1;
  int steps = 1;
  std::string device = "cpu";
};

// A graph that a backend has made ready to compute. A pass over a batch is SetParameters, Act for
// each step in order, Evaluate and Backward. Its numbers depend on these calls' arguments alone.
// Not thread-safe, and it computes on the calling thread. After an error, only the destructor may
// be called.
template <typename Real>
class Network {
 public:
  virtual ~Network() = default;

  // Keeps no reference to the list, so that the optimiser can write it in place.
  virtual absl::Status SetParameters(const TensorList& parameters) = 0;

  // observations [envs, observation size] → policy [envs, policy size]. A caller that never learns
  // may repeat step 0.
  virtual absl::Status Act(int step, std::span<const Real> observations,
                           std::span<Real> policy) = 0;

  // Writes the critic's `values` [steps, envs] of the observations that Act got.
  virtual absl::Status Evaluate(std::span<Real> values) = 0;

  // Those of any number of other observations. It leaves a pass that is under way as it is.
  virtual absl::Status Values(std::span<const Real> observations, std::span<Real> values) = 0;

  // From the gradient at each head's output, [steps, envs, its size], overwrites `gradient` with
  // that of the parameters, summed over the batch. It has the graph's gradient manifest.
  virtual absl::Status Backward(const std::array<std::span<const Real>, kHeads>& output_gradients,
                                TensorList& gradient) = 0;

  // At most once. The traces' Learn then takes the place of Backward. They must not outlive the
  // network.
  virtual absl::StatusOr<std::unique_ptr<Traces<Real>>> MakeTraces(const TraceLayout& layout) = 0;
};

}  // namespace eligo
