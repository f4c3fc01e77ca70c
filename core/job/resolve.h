#pragma once

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Checks a job's schema and ranges, and fills in its defaults. Everything downstream takes the
// result and checks neither again. Resolving twice changes nothing. Fails with InvalidArgument,
// naming the field. Whether the environment and the model exist and fit is for a worker to find.
absl::StatusOr<v1::JobSpec> ResolveJob(v1::JobSpec spec);

}  // namespace eligo
