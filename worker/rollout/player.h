// What training and evaluation have in common: a batch of environments that a model plays in.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "worker/envs/checked_environment.h"
#include "worker/network/network.h"
#include "worker/rollout/distribution.h"
#include "worker/rollout/observation_rows.h"
#include "worker/rollout/setup.h"
#include "worker/rollout/standardizer.h"

namespace eligo {

// In the message about one that is not finite.
inline constexpr char kActorOutput[] = "the actor's output";

// Plays rollouts and keeps what they showed. Steps allocate nothing. Not
// thread-safe. After an error, only the destructor may be called.
template <typename Real>
class Player {
 public:
  // The range may be smaller than the network's batch. The setup must outlive the player.
  static absl::StatusOr<std::unique_ptr<Player>> Create(const JobSetup& setup,
                                                        const EnvRange& range,
                                                        const NetworkConfig& config);

  // The environments must be started or restored into `current` first, once.
  CheckedEnvironment& environment() const { return *environment_; }
  Observations current() { return Before(steps_); }
  absl::Status Start() { return environment_->Start(current()); }

  // Replaces the environments with those of that stage of the curriculum, which are then to be
  // started or restored. The model's states are those of new episodes.
  absl::Status EnterStage(int stage);

  // The weights must have passed JobSetup::CheckWeights.
  absl::Status SetWeights(const Weights& weights);

  // Takes the config's number of steps.
  absl::Status Play(const Exploration& exploration);

  // Of the last rollout, each [steps, envs, ...].
  const ObservationRows& observations() const { return observations_; }
  // The same, unless they are packed.
  std::span<const float> raw_observations() const {
    return observations_.floats().first(steps_ * step_size_);
  }
  std::span<const uint8_t> masks() const { return std::span(masks_).first(steps_ * step_masks_); }
  std::span<const double> rewards() const { return rewards_; }
  std::span<const Ending> endings() const { return endings_; }
  // The normalised observations whose values the rollout bootstraps from: the last of each episode
  // that was cut off, by step and then by environment, and after those every environment's current.
  std::span<const Real> bootstrap_observations() const {
    return bootstrap_.As<Real>().first(bootstraps_ * width_);
  }

  // Under `sac`: what followed that sample of the last rollout, if its episode went on or was cut
  // off. A last mask that the environment did not give is the one before.
  struct Shown {
    std::span<const float> observation;
    std::span<const uint8_t> mask;
  };
  Shown Successor(size_t sample) const;

  // Of a recurrent model, [envs, state size]: the states that the next step meets, which may be
  // restored, and those that the last rollout's first step met.
  std::span<Real> states() { return states_; }
  std::span<const Real> first_states() const { return first_states_; }
  // Those that the bootstrap observations meet.
  std::span<const Real> bootstrap_states() const {
    return bootstrap_states_.As<Real>().first(bootstraps_ * state_size_);
  }

  // As the network gets them, for any number of observations.
  void Normalize(std::span<const float> raw, std::span<Real> normalized) const {
    standardizer_.Apply(raw, normalized);
  }

  // How many steps each environment has taken.
  uint64_t clock() const { return environment_->clock(); }

  // Its batch is the rollout only if the algorithm needs that, and otherwise one step.
  static NetworkConfig NetworkConfigOf(const JobSetup& setup, NetworkConfig config);
  Network<Real>& network() const { return *network_; }
  const Distribution<Real>& distribution() const { return *distribution_; }

 private:
  Player(const JobSetup& setup, const EnvRange& range, const NetworkConfig& config);

  // Where the observations before this step of the rollout go.
  Observations Before(size_t step);
  absl::Status Step(const Draw& draw);
  void CompleteLastMask(size_t sample);
  // For so many environments from `env` on.
  void AddBootstrap(std::span<const float> raw, size_t env, size_t count);

  const JobSetup& setup_;
  const EnvRange range_;
  const size_t steps_;
  const size_t width_;      // Of an observation.
  const size_t step_size_;  // Of one step's observations.
  const size_t state_size_;
  const bool keeps_activations_;

  std::unique_ptr<CheckedEnvironment> environment_;
  std::unique_ptr<Network<Real>> network_;
  std::unique_ptr<Distribution<Real>> distribution_;

  Standardizer standardizer_;

  ObservationRows observations_;  // [steps + 1, envs]. The last are the current ones,
  std::vector<float> current_;    // except in a job that packs them.
  const bool keeps_last_;         // Whether the next two have room for every step.
  std::vector<float> last_observations_;
  std::vector<uint8_t> last_masks_;
  const size_t step_masks_;     // How many options one step has, or 0 if the task has no masks.
  std::vector<uint8_t> masks_;  // [steps + 1, envs, options]
  std::vector<double> rewards_;
  std::vector<Ending> endings_;
  std::vector<Real> inputs_;  // The network's, for one step.
  std::vector<Real> policy_;
  Buffer bootstrap_;  // Room for the worst case, most of which is never touched.
  Buffer bootstrap_states_;
  size_t bootstraps_ = 0;
  std::vector<Real> states_;
  std::vector<Real> first_states_;
};

}  // namespace eligo
