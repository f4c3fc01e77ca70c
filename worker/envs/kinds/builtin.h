#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"
#include "worker/envs/environment.h"

namespace eligo {

// Fails with InvalidArgument on an unknown task or option, naming the nearest valid one.
absl::StatusOr<std::unique_ptr<Environment>> MakeBuiltin(const v1::EnvSpec& spec,
                                                         const EnvRange& range);

std::vector<std::string_view> BuiltinTaskNames();

}  // namespace eligo
