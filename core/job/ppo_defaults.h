// The rules by which PPO's settings follow from a job's budget of steps (docs/ppo.md).
#pragma once

#include "eligo/v1/job.pb.h"

namespace eligo {

// A job with the default of each such setting, given what this one has set. The job has not been
// checked yet.
v1::JobSpec PpoDefaults(const v1::JobSpec& job);

}  // namespace eligo
