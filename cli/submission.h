// What the commands that call a coordinator share.
#pragma once

#include "cli/job_input.h"
#include "eligo/client.h"

namespace eligo::cli {

// Uploads the job's files only if the coordinator lacks them.
absl::StatusOr<v1::Job> SubmitJob(const Client& client, const JobInput& job,
                                  const SubmitOptions& options);

// Whether a call failed for want of a coordinator that lets this caller in.
bool IsUnreachable(const absl::Status& status);

}  // namespace eligo::cli
