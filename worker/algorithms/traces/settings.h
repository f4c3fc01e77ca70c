// What the rule takes from a job.
#pragma once

#include "core/protocol/figures.h"
#include "worker/algorithms/traces/rule.h"
#include "worker/network/trace_layout.h"
#include "worker/rollout/setup.h"

namespace eligo::traces {

inline Rule RuleOf(const v1::ActorCriticSpec& spec) {
  return {.gamma = spec.gamma(),
          .intensity_decay = spec.discount_actor() ? spec.gamma() : 1,
          .critic_weight = spec.critic_weight(),
          .decay = {spec.gamma() * spec.lambda_actor(), spec.gamma() * spec.lambda_critic()}};
}

inline TraceLayout LayoutOf(const JobSetup& setup) {
  const v1::ActorCriticSpec& spec = setup.spec.actor_critic();
  return {setup.graph, /*carried=*/spec.traces() != v1::TRACES_TRUNCATED,
          /*equal_decay=*/spec.lambda_actor() == spec.lambda_critic()};
}

// Whether the rollout that begins at that step count reports the traces' norm, which takes a pass
// over them.
inline bool MeasuresTraces(const JobSetup& setup, int64_t steps) {
  const v1::RolloutSpec& rollout = setup.spec.rollout();
  return steps % PointSpacing(setup.spec.stop().steps()) <
         int64_t{rollout.shards()} * rollout.envs_per_shard() * rollout.steps();
}

}  // namespace eligo::traces
