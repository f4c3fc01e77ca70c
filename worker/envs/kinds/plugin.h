#pragma once

#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/simulator.h"

namespace eligo {

// The environments of `env.plugin`, from the first of the folders that has it. Its library
// stays loaded for good. Fails with FailedPrecondition if there is none that this eligo can load,
// or if these are a trial's copies and the file has changed since it was loaded.
absl::StatusOr<std::unique_ptr<Simulator>> MakePlugin(const v1::EnvSpec& spec,
                                                      const EnvRange& range,
                                                      std::span<const std::string> folders);

}  // namespace eligo
