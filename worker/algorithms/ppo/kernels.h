// PPO's updates on a device's operations.
#pragma once

#include <cstdint>
#include <memory>

#include "worker/device/kernels/rollout.h"

namespace eligo::ppo {

// What stays the same for all of a job's rollouts.
struct Constants {
  double gae_lambda;
  double critic_weight;
  double bound_weight;
  bool normalize_advantages;
  bool recompute_advantages;
};

// In Settings::scheduled.
enum : uint8_t { kClip, kEntropyWeight, kNoiseWeight };

// The figures. The last two are only of continuous actions.
enum : uint8_t {
  kDivergenceSlot = device::kFirstOwnSlot,
  kClippedRatiosSlot,
  kExplainedVarianceSlot,
  kDeviationSlot,
  kClippedActionsSlot,
};

// For LoadFromTorch.
struct Kernels {
  static constexpr char kSymbol[] = "kEligoPpoKernels";

  std::unique_ptr<device::Updates> (*make)(device::Operations&, device::Network&,
                                           const device::Rollout&, const Constants&);
};

}  // namespace eligo::ppo
