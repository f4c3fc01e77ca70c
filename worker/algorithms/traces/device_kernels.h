#pragma once

#include "worker/algorithms/traces/rule.h"
#include "worker/device/play.h"
#include "worker/rollout/episode.h"

namespace eligo::traces {

// What the rule makes of a rollout, in a device's memory. All but `episodes` are [envs, steps].
template <typename Real>
struct RuleBuffers {
  struct HeadBuffers {
    Real* gradient_coefficient;
    Real* carry_coefficient;
  };

  // From the critic's values of each step's observation and of its successor, moves `episodes` on
  // and fills the rest.
  void Assess(const Real* values, const Real* successor_values) const;

  torch_backend::Play play;
  Rule rule;
  EpisodeProgress* episodes;  // [envs]
  EpisodeProgress* progress;  // Each step's episode, up to and with that step.
  Real* td_errors;
  Objective<Real>* objectives;
  HeadBuffers heads[kHeads];
};

}  // namespace eligo::traces
