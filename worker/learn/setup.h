#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/policy.h"
#include "eligo/v1/job.pb.h"
#include "worker/backends/choice.h"
#include "worker/envs/factory.h"
#include "worker/model/graph.h"

namespace eligo {

// All that follows from a job on this machine, before anything is allocated for it.
struct JobSetup {
  // Makes one environment, to learn its task. Fails as PlanJob does.
  static absl::StatusOr<JobSetup> Create(const v1::JobSpec& spec, const std::string& device,
                                         EnvironmentFactory make_environment);

  // Fails with InvalidArgument unless the weights are this job's in every name, shape and width.
  absl::Status CheckWeights(const Weights& weights) const;

  v1::JobSpec spec;
  EnvironmentFactory make_environment;
  v1::Task task;
  Graph graph;
  BackendChoice backend;
  BackendConfig config;  // Of a shard.
};

}  // namespace eligo
