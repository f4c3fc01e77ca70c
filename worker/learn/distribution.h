// Turns the actor's outputs into actions, and TD errors into the gradient at those outputs.
#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "eligo/v1/task.pb.h"
#include "worker/envs/environment.h"

namespace eligo {

// How the actions of one step are chosen.
struct Draw {
  int step = 0;        // Of the rollout.
  uint64_t clock = 0;  // How many steps each environment has taken.
  double temperature = 1;
  bool greedy = false;  // Take the likeliest action. There are then no seeds.
};

// The policy's distribution for a batch of environments over one rollout. It allocates only when
// it is made.
template <typename Real>
class Distribution {
 public:
  static std::unique_ptr<Distribution> Create(const v1::Task& task, const EnvRange& range,
                                              int steps);
  virtual ~Distribution() = default;

  // `policy` [envs, policy size] is finite, and any `masks` leave every choice a legal option. The
  // result is valid until the next call.
  virtual Actions Choose(const Draw& draw, std::span<const Real> policy,
                         std::span<const uint8_t> masks) = 0;

  // After every step has been drawn, writes `seeds` [steps, envs, policy size], the gradient of
  //
  //   intensity·(log π(action) + entropy_weight·H(π))
  //
  // at the actor's outputs. Both factors are [steps, envs]. Returns the sum of all H.
  virtual double Seeds(std::span<const Real> intensity, std::span<const Real> entropy_weight,
                       std::span<Real> seeds) const = 0;
};

}  // namespace eligo
