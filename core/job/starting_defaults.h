// The defaults of a job that does not start from nothing (docs/starting.md).
#pragma once

#include "eligo/v1/job.pb.h"

namespace eligo {

// Of the noise that a policy has while it imitates, unless the job has a `model.log_std`.
inline constexpr double kImitationLogStd = -1.2;

// Whether all of its first weights are those of a trained policy.
inline bool FineTunes(const v1::JobSpec& job) {
  return job.model().has_init_from() && job.model().init_tensors().empty();
}

// Whether its actor is good before it learns from rewards.
inline bool StartsWell(const v1::JobSpec& job) { return FineTunes(job) || job.has_imitation(); }

// The default `imitation.weight`, of a job of so many steps.
v1::Schedule FadingWeight(int64_t critic_first_steps, int64_t steps);

// Adds to the defaults of the job's algorithm.
void AddStartingDefaults(const v1::JobSpec& job, v1::JobSpec& defaults);

}  // namespace eligo
