// Completes the setup of a job that starts from something, or that has stages (docs/starting.md).
#pragma once

#include "absl/status/status.h"
#include "worker/envs/gymnasium/tutor.h"
#include "worker/rollout/setup.h"

namespace eligo {

// `spec` is the job with its curriculum. It tries each stage's environment, and fails with
// InvalidArgument if that has other spaces.
absl::Status AddStages(const v1::JobSpec& spec, JobSetup& setup);

// Reads the demonstrations, or tries the teacher on an episode's first observation.
absl::Status AddImitation(const Surroundings& surroundings, JobSetup& setup);

// Gives a blank normaliser the statistics of any demonstrations.
void MeasureDemonstrations(const JobSetup& setup, Normalizer& normalizer);

}  // namespace eligo
