// Tries a job's environment before training, on copies that are closed again
// (docs/environments.md).
#pragma once

#include "absl/status/statusor.h"
#include "worker/envs/environment.h"

namespace eligo {

struct TriedEnvironment {
  v1::Task task;
  v1::Trial trial;  // Empty for a built-in task.
  // A batch that cannot be made with one environment, and so is taken to have only a shard's size.
  bool fixed_size = false;
  bool remembers = false;  // As EnvRange has it.
  Flaws flaws;             // They are among the trial's warnings too.
};

// Fails with InvalidArgument if there are any, unless the job is from before they were refused. A
// stored run then still resumes, and its policy is still scored.
absl::Status RefuseFlaws(const v1::JobSpec& spec, const Flaws& flaws);

// How many copies stand for a shard's: `few` at most, but all of a batch that steps in lockstep,
// whose size may be fixed.
int CopiesToTry(const v1::JobSpec& spec, int few);

// Makes as few copies as can be made, to learn their task and where their code is from. A single
// copy is also played for a moment, to see whether it remembers. Refuses the flaws that show
// without playing.
absl::StatusOr<TriedEnvironment> SurveyEnvironment(const v1::JobSpec& spec,
                                                   const EnvironmentFactory& make_environment);

// Also plays a copy for about a second, and then another. A fault in those steps is left for
// training to meet. Fails if the two differ, and the cause is Python's hashes or the job must be
// reproducible. It refuses no flaw, since a job that has begun must be able to move.
absl::StatusOr<TriedEnvironment> TryEnvironment(const v1::JobSpec& spec,
                                                const EnvironmentFactory& make_environment);

// For the job's own copies, with what the trial has shown. Those that do not repeat are kept apart,
// so that they do not share what the environment drew at random when it was imported.
EnvironmentFactory AsTried(const TriedEnvironment& tried, EnvironmentFactory make_environment);

}  // namespace eligo
