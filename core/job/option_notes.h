// The Python package notes in `env.options` what a job cannot hold: the types of values, and the
// order and types of a mapping's keys (docs/job-file.md). Only the bridge to Gymnasium reads them.
#pragma once

#include "eligo/v1/job.pb.h"

namespace eligo {

// Leaves the plain values, in the options of `env` and of `evaluation`.
void DropOptionNotes(v1::JobSpec& spec);

}  // namespace eligo
