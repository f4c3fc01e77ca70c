#pragma once

#include <memory>
#include <string>

#include "worker/envs/trial.h"
#include "worker/prepared_job.h"

namespace eligo {

// PrepareJob, for an environment with several agents.
absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareGame(const v1::JobSpec& spec,
                                                               const std::string& device,
                                                               EnvironmentFactory make_environment,
                                                               const TriedEnvironment& tried);

}  // namespace eligo
