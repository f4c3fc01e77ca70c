#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/commands.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"
#include "worker/worker.h"

namespace eligo::cli {

struct JobInput {
  v1::JobSpec spec;       // Resolved, with `model.init_from` as the SHA-256 of `init_file`.
  std::string init_path;  // As it was typed.
  std::string init_file;
};

// Reads the job file, and the file that it starts from. `resumed` is as ParseJob takes it.
absl::StatusOr<JobInput> ReadJob(const JobArguments& arguments,
                                 const v1::JobSpec* resumed = nullptr);

// Lets Python find the modules beside the job file.
EnvAccess BesideJob(EnvAccess access, const JobArguments& arguments);

// The device that `train` uses: the one that was named or, if none was, one that the job can run
// on.
std::string DeviceFor(const v1::JobSpec& spec, const std::string& named);

// Finds, before anything is written, all that would keep the job from starting on this worker.
absl::StatusOr<v1::Blueprint> CheckRunsHere(const JobInput& job, const WorkerOptions& worker);

// Fails if `model.init_from` does not fit the model.
absl::Status CheckInitialWeights(const JobInput& job, const v1::Blueprint& blueprint);

// What is allowed, but probably not meant, on that many threads.
std::vector<std::string> Warnings(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                                  int threads);

}  // namespace eligo::cli
