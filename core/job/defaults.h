// The defaults that depend on the rest of a job. Those that do not are in job.proto.
#pragma once

#include "eligo/v1/job.pb.h"

namespace eligo {

// Chooses the algorithm if the job names none, and gives what the job leaves out the values that
// suit it. A schedule, a list or a choice that the job has made stays whole.
void ApplyDefaults(v1::JobSpec& job);

}  // namespace eligo
