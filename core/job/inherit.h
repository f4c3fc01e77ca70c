// On a resume, what a job leaves out keeps the value that the run has (docs/runs.md).
#pragma once

#include "core/job/binder.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Fills the unresolved `job` from the resolved `stored`, except for the optional keys of `stop` and
// for `env.code`. `named` has the fields that the job mentions. One of those that is null, false or
// empty is not left out, unless it is a section.
void InheritSettings(const v1::JobSpec& stored, const Places& named, v1::JobSpec& job);

}  // namespace eligo
