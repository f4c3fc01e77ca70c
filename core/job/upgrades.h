// What keeps a stored job's meaning when the schema grows: the `before` of each field's rule.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "core/job/schema.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Gives each field that was added after the job was stored the value that keeps its meaning.
void KeepStoredMeaning(schema::Message& job);

// KeepStoredMeaning and ResolveJob, for a job out of the database, a checkpoint or a policy.
absl::StatusOr<v1::JobSpec> ResolveStoredJob(v1::JobSpec spec);

// A resolved job as text that a new field does not change, as long as the job does what it did
// without that field. Hashes that are stored are taken of this.
std::string LastingText(v1::JobSpec spec);

}  // namespace eligo
