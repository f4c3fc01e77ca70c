// What a job that has `model.init_from` starts with.
#pragma once

#include <string_view>

#include "absl/status/statusor.h"
#include "core/formats/policy.h"

namespace eligo {

// The weights of that file, in place of those that were `drawn` for the job. A `model.log_std`
// other than the algorithm's default holds, and the file's is dropped.
absl::StatusOr<Weights> WarmStart(const v1::JobSpec& spec, std::string_view file,
                                  const Weights& drawn);

}  // namespace eligo
