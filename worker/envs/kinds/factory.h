#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/access.h"
#include "worker/envs/environment.h"
#include "worker/envs/kinds/builtin.h"
#include "worker/printer.h"

namespace eligo {

// Makes environments of every kind. It fails with InvalidArgument if the spec or the environment is
// at fault, and with FailedPrecondition if the environment is not allowed or not installed here.
// Nothing of one that is not allowed is loaded or unpacked. It serves one job, whose archive of
// `env.code` is `code`.
EnvironmentFactory FactoryWith(EnvAccess access, Buffer code = {}, Printer print = {});

// The same, with only the built-in tasks allowed.
absl::StatusOr<std::unique_ptr<Environment>> MakeEnvironment(const v1::EnvSpec& spec,
                                                             const EnvRange& range);

// Fails with FailedPrecondition unless `--allow-env` allows "KIND:WHAT" to run, with the code that
// the environment's job brings.
absl::Status CheckAllowed(std::string_view kind, std::string_view what, const v1::EnvSpec& spec,
                          const EnvAccess& access);

}  // namespace eligo
