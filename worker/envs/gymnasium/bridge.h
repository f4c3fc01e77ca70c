#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/simulator.h"

namespace eligo {

// `count` environments of `env.gymnasium` or `env.factory`, in one Python process. Unless `video`
// is empty, the first one's first episode is recorded into that file. Fails with FailedPrecondition
// if this machine lacks the interpreter, a package or the environment.
absl::StatusOr<std::unique_ptr<Simulator>> MakeGymnasium(const v1::EnvSpec& spec, int count,
                                                         const std::string& video);

}  // namespace eligo
