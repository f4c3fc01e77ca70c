// Tries a job's environment before training, on copies that are closed again
// (docs/environments.md).
#pragma once

#include "absl/status/statusor.h"
#include "worker/envs/environment.h"

namespace eligo {

inline constexpr char kSharedStateWarning[] =
    "a copy of the environment does something else beside another than alone; look for state that "
    "they share, such as a class attribute, or set rollout.envs_per_shard: 1";

struct TriedEnvironment {
  v1::Task task;
  v1::Trial trial;  // Empty for a built-in task.
  // A batch that cannot be made with one environment, and so is taken to have only a shard's size.
  bool fixed_size = false;
  bool remembers = false;  // As EnvRange has it.
};

// How many copies stand for a shard's: `few` at most, but all of a batch that steps in lockstep,
// whose size may be fixed.
int CopiesToTry(const v1::JobSpec& spec, int few);

// Makes as few copies as can be made, to learn their task and where their code is from. A single
// copy is also played for a moment, to see whether it remembers.
absl::StatusOr<TriedEnvironment> SurveyEnvironment(const v1::JobSpec& spec,
                                                   const EnvironmentFactory& make_environment);

// Also plays a copy for about a second, and then another. A fault in those steps is left for
// training to meet. Fails if the two differ, and the cause is Python's hashes or the job must be
// reproducible.
absl::StatusOr<TriedEnvironment> TryEnvironment(const v1::JobSpec& spec,
                                                const EnvironmentFactory& make_environment);

// For the job's own copies, with what the trial has shown. Those that do not repeat are kept apart,
// so that they do not share what the environment drew at random when it was imported.
EnvironmentFactory AsTried(const TriedEnvironment& tried, EnvironmentFactory make_environment);

}  // namespace eligo
