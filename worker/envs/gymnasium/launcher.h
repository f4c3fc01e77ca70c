#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/access.h"
#include "worker/envs/gymnasium/code_folder.h"
#include "worker/envs/gymnasium/interpreter.h"
#include "worker/envs/step.h"

namespace eligo {

// Starts the Python processes of one job, each with the environment's module imported. Thread-safe.
//
// Importing takes most of a job's start. So if `access.fork` allows, one process imports, and the
// others are forks of it. Beside it a spare imports too, for the copy that the trial keeps apart.
// If the two imports leave different values, there are no forks, which would share one of them.
class Launcher {
 public:
  // `code` is the archive of `env.code`. Nothing is done with it before the first launch.
  Launcher(EnvAccess access, Buffer code, Printer print)
      : access_(std::move(access)), code_(std::move(code)), print_(std::move(print)) {}

  const EnvAccess& access() const { return access_; }

  absl::StatusOr<std::unique_ptr<Interpreter>> Launch(const v1::EnvSpec& spec,
                                                      const EnvRange& range,
                                                      absl::Duration patience);

 private:
  using Launched = absl::StatusOr<std::unique_ptr<Interpreter>>;

  Launched Import(const v1::EnvSpec& spec, bool trial, bool other_hashes,
                  absl::Duration patience) const;

  const EnvAccess access_;
  const Buffer code_;
  const Printer print_;
  std::mutex mutex_;
  std::unique_ptr<CodeFolder> folder_;
  bool begun_ = false;
  std::unique_ptr<Interpreter> origin_;  // Of the forks.
  std::optional<Launched> spare_;
};

}  // namespace eligo
