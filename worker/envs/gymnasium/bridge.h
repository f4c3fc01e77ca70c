#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/gymnasium/launcher.h"
#include "worker/envs/simulator.h"

namespace eligo {

// Environments of any kind that is in Python, in one process. Fails with
// FailedPrecondition if this machine lacks the interpreter, a package or the environment.
absl::StatusOr<std::unique_ptr<Simulator>> MakeGymnasium(const v1::EnvSpec& spec,
                                                         const EnvRange& range,
                                                         std::shared_ptr<Launcher> launcher);

}  // namespace eligo
