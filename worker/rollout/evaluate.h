#pragma once

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "worker/envs/kinds/factory.h"
#include "worker/rollout/setup.h"

namespace eligo {

struct EvaluationOptions {
  int episodes = 100;
  uint64_t seed = 0;
  bool sample = false;  // Draw actions as training did at its end, rather than take the likeliest.
};

struct EpisodeResult {
  double total_reward = 0;
  int64_t length = 0;
};

// Plays the policy in its job's environment. Episode i depends only on the seed and i, so short
// episodes are not favoured. Fails with InvalidArgument if the policy's tensors do not fit its own
// job.
absl::StatusOr<std::vector<EpisodeResult>> Evaluate(
    const Policy& policy, const EvaluationOptions& options,
    EnvironmentFactory make_environment = MakeEnvironment);

}  // namespace eligo
