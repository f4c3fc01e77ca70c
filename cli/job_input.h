#pragma once

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/commands.h"
#include "core/job/job_file.h"
#include "eligo/v1/job.pb.h"
#include "eligo/v1/round.pb.h"
#include "worker/worker.h"

namespace eligo::cli {

struct JobInput {
  std::string label;  // For errors.
  v1::JobSpec typed;  // Resolved.
  v1::JobSpec spec;   // The same, with the SHA-256 of its files in place of their paths.
  JobFiles files;
};

// Reads the job file, and the files that it names. If it is to resume a run, that fills in what it
// leaves out, and an empty `resumed` is set to the folder of the job's run (docs/runs.md).
absl::StatusOr<JobInput> ReadJob(const JobArguments& arguments, std::string* resumed = nullptr);

// Reads a job file once, for any number of jobs that differ in their overrides. Those that name the
// same files share them.
class JobReader {
 public:
  static absl::StatusOr<JobReader> Open(const JobArguments& arguments);

  // `further` overrides come after those of the arguments.
  absl::StatusOr<JobInput> Read(std::span<const std::string> further,
                                const OtherDefaults& defaults = {}) {
    return ReadAs(further, nullptr, "", defaults);
  }
  // The name that Read would give the job, whatever its defaults.
  absl::StatusOr<std::string> ReadName(std::span<const std::string> further) const;

  // `run` is as ReadJob's `resumed`.
  absl::StatusOr<JobInput> ReadToResume(std::string& run);

 private:
  struct Content {
    std::string sha256;
    Buffer bytes;
  };

  // With the `stored` job of the folder `run`, if it resumes one.
  absl::StatusOr<JobInput> ReadAs(std::span<const std::string> further, const v1::JobSpec* stored,
                                  const std::filesystem::path& run,
                                  const OtherDefaults& defaults = {});
  // Of any kind but the code.
  absl::Status TakeFile(const JobFileKind& kind, const v1::JobSpec* stored,
                        const std::filesystem::path& run, JobInput& job);
  std::vector<std::string> OverridesWith(std::span<const std::string> further) const;
  absl::StatusOr<std::string> FindRun();
  bool BeganFromThisJob(const v1::JobSpec& stored, const std::filesystem::path& run);
  std::string label() const { return arguments_.path == "-" ? "job" : arguments_.path; }

  JobArguments arguments_;
  std::string text_;
  std::map<std::vector<std::string>, Content> archives_;  // By `env.code`.
  std::map<std::string, Content> files_;                  // The others, by path.
};

// Packs `env.code`, which is relative to `base`, and leaves the archive's SHA-256 in its place. If
// that is there already, the archive is the one in the folder `run`.
absl::StatusOr<Buffer> TakeCode(v1::EnvSpec& env, const std::filesystem::path& base,
                                const std::filesystem::path& run);

// Lets Python find the modules beside the job file.
EnvAccess BesideJob(EnvAccess access, const JobArguments& arguments);

// The device that `train` uses: the one that was named or, if none was, one that the job can run
// on.
std::string DeviceFor(const v1::JobSpec& spec, const std::string& named);

// Finds, before anything is written, all that would keep the job from starting on this worker.
absl::StatusOr<v1::Blueprint> CheckRunsHere(const JobInput& job, const WorkerOptions& worker);

// The same for a job that has been prepared. Returns the memory that it needs.
absl::StatusOr<int64_t> CheckRunsHere(const JobInput& job, const v1::Blueprint& blueprint,
                                      const WorkerOptions& worker);

// Fails if `model.init_from` or `model.weights` does not fit the model.
absl::Status CheckInitialWeights(const JobInput& job, const v1::Blueprint& blueprint);

// What is allowed, but probably not meant, on that many threads.
std::vector<std::string> Warnings(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                                  int threads);

}  // namespace eligo::cli
