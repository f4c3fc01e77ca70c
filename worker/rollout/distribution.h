// Turns the actor's outputs into actions, and gives the gradient at those outputs.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/tensor/action_units.h"
#include "eligo/v1/task.pb.h"
#include "worker/envs/step.h"
#include "worker/rollout/sample_math.h"

namespace eligo {

// How the actions of a rollout are chosen.
struct Exploration {
  double temperature = 1;
  double held_noise = 0;  // The share of a Gaussian's variance that is held.
  bool greedy = false;    // Take the likeliest action. There is then no gradient.
};

// And those of one step.
struct Draw : Exploration {
  int step = 0;        // Of the rollout.
  uint64_t clock = 0;  // How many steps each environment has taken.
};

// A rollout's actions, for an algorithm that judges them again. Each list is [steps, envs, ...].
struct DrawnActions {
  std::vector<int32_t> discrete;
  std::vector<double> continuous;  // In the model's units, before clipping.
  std::vector<double> log_probabilities;

  // Sums over the samples, and for the last two over their dimensions too.
  double entropy = 0;
  double deviation = 0;
  double clipped = 0;  // How many were outside their bounds.

  void ClearSums() {
    std::ranges::fill(log_probabilities, 0);
    entropy = deviation = clipped = 0;
  }
};

// The policy's distribution for a batch of environments over one rollout. It allocates only when
// it is made.
template <typename Real>
class Distribution {
 public:
  // If continuous actions are `squashed`, the environment gets their tanh. Nothing else changes.
  static std::unique_ptr<Distribution> Create(const v1::Task& task, const EnvRange& range,
                                              int steps, std::vector<ActionUnits> units,
                                              bool squashed = false);
  virtual ~Distribution() = default;

  // `policy` [envs, policy size] is finite, and any `masks` leave every choice a legal option. The
  // result is valid until the next call.
  virtual Actions Choose(const Draw& draw, std::span<const Real> policy,
                         std::span<const uint8_t> masks) = 0;

  // After every step has been drawn, writes `gradient` [steps, envs, policy size] at the actor's
  // outputs, of each sample's objective [steps, envs]. Returns the sum of the samples' entropies.
  virtual double Gradient(std::span<const Objective<Real>> objectives,
                          std::span<Real> gradient) const = 0;

  // Also after every step has been drawn. The lists must have their sizes already, and it adds to
  // the log-probabilities and the sums.
  virtual void Recall(DrawnActions& drawn) const = 0;
};

}  // namespace eligo
