#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Checks a job's schema and ranges, and fills in its defaults. Everything downstream takes the
// result and checks neither again. Resolving twice changes nothing. Fails with InvalidArgument,
// naming the field. Whether the environment and the model exist and fit is for a worker to find.
absl::StatusOr<v1::JobSpec> ResolveJob(v1::JobSpec spec);

// The field that an error of ResolveJob is about, as in "model.mlp.hidden[1]". Empty if it is about
// the job as a whole.
std::string FaultyField(const absl::Status& status);

}  // namespace eligo
