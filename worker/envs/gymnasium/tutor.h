// The sources of `imitation`, which Python runs or reads whatever the kind of environment.
#pragma once

#include "absl/status/statusor.h"
#include "core/protocol/job_files.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/task.pb.h"
#include "worker/envs/access.h"
#include "worker/envs/teacher.h"
#include "worker/printer.h"

namespace eligo {

// What a worker has of a job beside its spec, and what it allows.
struct Surroundings {
  EnvAccess access;
  JobFiles files;
  Printer print;
};

// Each teacher has a process. Making one fails with FailedPrecondition unless it is allowed here.
TeacherFactory PythonTeachers(const v1::JobSpec& spec, const v1::Task& task,
                              const Surroundings& surroundings);
// The same for the function "module:name" as the opponent in a game, which may keep a state as it
// likes.
TeacherFactory PythonOpponents(const std::string& name, const v1::EnvSpec& env,
                               const v1::Task& task, const Surroundings& surroundings);

// Fails with InvalidArgument, naming the row or the array that does not fit the task.
absl::StatusOr<Lessons> ReadDemonstrations(const v1::JobSpec& spec, const v1::Task& task,
                                           const Surroundings& surroundings);

}  // namespace eligo
