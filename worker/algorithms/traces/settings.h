// What the rule takes from a job.
#pragma once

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

}  // namespace eligo::traces
