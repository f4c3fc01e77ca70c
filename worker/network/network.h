#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "core/tensor/tensor_list.h"
#include "worker/envs/step.h"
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
// each step in order or else Unroll, BatchValues and Backward. Its numbers depend on these calls'
// arguments alone. A span of `states` has Graph::state_size values for each observation.
// Not thread-safe, and it computes on the calling thread. After an error, only the destructor may
// be called.
template <typename Real>
class Network {
 public:
  virtual ~Network() = default;

  // Keeps no reference to the list, so that the optimiser can write it in place.
  virtual absl::Status SetParameters(const TensorList& parameters) = 0;

  // observations [envs, observation size] → policy [envs, policy size]. It moves the states on. A
  // caller that never learns may repeat step 0.
  virtual absl::Status Act(int step, std::span<const Real> observations, std::span<Real> states,
                           std::span<Real> policy) = 0;

  // Says where the batch's episodes end, [steps, envs], so that no state and no error passes there.
  // A model with a state needs this before Unroll or BatchValues.
  virtual absl::Status SetEndings(std::span<const Ending> endings) = 0;

  // All steps at once, [steps, envs, ...], from the states before the first. Either result may be
  // empty. The `later_states` are those that each step leaves, even where its episode ends.
  virtual absl::Status Unroll(std::span<const Real> observations,
                              std::span<const Real> first_states, std::span<Real> policy,
                              std::span<Real> later_states) = 0;

  // Writes the critic's `values` [steps, envs] of the batch's observations.
  virtual absl::Status BatchValues(std::span<Real> values) = 0;

  // Those of any number of other observations. It leaves a pass that is under way as it is.
  virtual absl::Status Values(std::span<const Real> observations, std::span<const Real> states,
                              std::span<Real> values) = 0;

  // From the gradient at each head's output, [steps, envs, its size], overwrites `gradient` with
  // that of the parameters, summed over the batch. It leaves alone the entries that are unset in
  // the graph's gradient manifest. A graph without a critic needs no BatchValues first.
  virtual absl::Status Backward(const std::array<std::span<const Real>, kHeads>& output_gradients,
                                TensorList& gradient) = 0;

  // After that, if the graph differentiates its input and the batch has one step: the gradient at
  // each observation.
  virtual absl::Status InputGradient(std::span<Real> gradient) = 0;

  // At most once. The traces' Learn then takes the place of Backward. They must not outlive the
  // network.
  virtual absl::StatusOr<std::unique_ptr<Traces<Real>>> MakeTraces(const TraceLayout& layout) = 0;
};

}  // namespace eligo
