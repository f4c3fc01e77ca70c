#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/gymnasium/tutor.h"
#include "worker/envs/kinds/factory.h"
#include "worker/envs/trial.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo {

// Takes a resolved job. It tries a user's environment, and is otherwise quick whatever the job's
// size: it allocates no tensor and does not load LibTorch. Fails with InvalidArgument if the job
// can run nowhere, and with FailedPrecondition if this machine or build lacks something that it
// needs.
//
// With any other device than "cpu", whole rollouts run there. It is LibTorch's name for one, such
// as "cuda:0", or "cpu:0" to test that path without a GPU.
absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareJob(
    const v1::JobSpec& spec, const std::string& device = "cpu",
    EnvironmentFactory make_environment = MakeEnvironment, const Surroundings& surroundings = {});

// The same, for an environment that has been tried already, at its last stage.
absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareJob(const v1::JobSpec& spec,
                                                              const std::string& device,
                                                              EnvironmentFactory make_environment,
                                                              const Surroundings& surroundings,
                                                              const TriedEnvironment& tried);

}  // namespace eligo
