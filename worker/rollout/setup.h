#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"
#include "eligo/v1/job.pb.h"
#include "worker/backends/choice.h"
#include "worker/envs/checked_environment.h"
#include "worker/envs/teacher.h"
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
  // The same for those of a policy file, which it puts in the model's order.
  absl::StatusOr<Weights> Arrange(Weights weights) const;

  absl::StatusOr<std::unique_ptr<CheckedEnvironment>> MakeEnvironments(const EnvRange& range,
                                                                       int stage = 0) const;

  bool imitates() const { return make_teacher != nullptr || demonstrations != nullptr; }

  // A schedule's value at that step count.
  double Scheduled(const v1::Schedule& schedule, int64_t steps) const;
  // The share of PPO's noise that is held then.
  double HeldNoise(int64_t steps) const;

  v1::JobSpec spec;
  EnvironmentFactory make_environment;
  v1::Task task;
  Graph graph;
  ObservationUses uses;
  BackendChoice backend;
  NetworkConfig config;  // Of a shard.

  // The rest is only for training. The spec and the task are then those of the last stage.
  struct Stage {
    v1::EnvSpec env;
    v1::Task task;  // It may have another time limit.
  };
  std::vector<Stage> stages;  // Empty without a curriculum.
  TeacherFactory make_teacher;
  std::shared_ptr<const Lessons> demonstrations;
};

}  // namespace eligo
