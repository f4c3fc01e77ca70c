// Runs a shard for several updates, and holds each gradient and trace against the literal rule.
#pragma once

#include <set>
#include <string>
#include <utility>

#include "tests/worker/algorithms/traces/literal_rule.h"
#include "worker/rollout/setup.h"

namespace eligo {

struct RuleCheck {
  int updates = 6;
  // The standard deviation of noise added to the initial parameters, so that none is 0 or tiny.
  double perturbation = 0.2;
  // A tensor whose terms cancel, such as a bias before a layer norm, holds only rounding errors. So
  // its error is taken relative to no less than this share of the largest tensor's norm.
  double norm_floor = 0;
  std::string device = "cpu";
  bool parameters_move = true;
};

// What the check met.
struct RuleCoverage {
  std::string backend;
  std::set<std::pair<Ending, bool>> endings;  // And whether on a rollout's last step.
  std::set<std::string> nonzero_gradients;
};

// For each tensor, ‖a − b‖/‖b‖ must be under 1e-10 in float64 and 1e-4 in float32. Parameters,
// statistics and schedules move on between updates. It runs the job's last shard.
RuleCoverage ExpectLiteralRule(const v1::JobSpec& spec, const EnvironmentFactory& make_environment,
                               const RuleCheck& check = {});

}  // namespace eligo
