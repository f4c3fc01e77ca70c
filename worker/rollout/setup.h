#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "eligo/v1/job.pb.h"
#include "worker/backends/choice.h"
#include "worker/envs/checked_environment.h"
#include "worker/model/graph.h"
#include "worker/model/observation_uses.h"

namespace eligo {

// All that follows from a job on this machine, before anything is allocated for it.
struct JobSetup {
  // Fails as PrepareJob does.
  static absl::StatusOr<JobSetup> Create(const v1::JobSpec& spec, const v1::Task& task,
                                         const std::string& device,
                                         EnvironmentFactory make_environment);

  // Fails with InvalidArgument unless the weights are this job's in every name, shape and width.
  absl::Status CheckWeights(const Weights& weights) const;

  absl::StatusOr<std::unique_ptr<CheckedEnvironment>> MakeEnvironments(
      const EnvRange& range) const {
    return CheckedEnvironment::Create(make_environment, spec.env(), task, range);
  }

  // A schedule's value at that step count.
  double Scheduled(const v1::Schedule& schedule, int64_t steps) const;

  v1::JobSpec spec;
  EnvironmentFactory make_environment;
  v1::Task task;
  Graph graph;
  ObservationUses uses;
  BackendChoice backend;
  NetworkConfig config;  // Of a shard.
};

}  // namespace eligo
