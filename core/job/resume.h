// What may change when a run is resumed. Both take resolved jobs.
#pragma once

#include "absl/status/status.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Fails with InvalidArgument, naming the fields, unless only those differ that the schema marks as
// `resumable`.
absl::Status CheckResumable(const google::protobuf::Message& before,
                            const google::protobuf::Message& after);

// Whether each schedule has the same value at every step. One without `steps` follows `stop.steps`.
bool SameSchedules(const v1::JobSpec& before, const v1::JobSpec& after);

}  // namespace eligo
