#pragma once

#include "absl/status/status.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Refuses settings that are each valid, but not together. The job has its defaults.
absl::Status CheckCombination(const v1::JobSpec& spec);

}  // namespace eligo
