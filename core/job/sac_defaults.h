#pragma once

#include "eligo/v1/job.pb.h"

namespace eligo {

// What a job under `sac` gets where it says nothing, apart from the schema's own defaults
// (docs/sac.md). The job need not be valid.
v1::JobSpec SacDefaults(const v1::JobSpec& job);

}  // namespace eligo
