// What must hold of a job, whatever has happened to it.
#pragma once

#include "absl/status/status.h"
#include "core/base/status_macros.h"
#include "tests/server/simulation/cluster.h"

#define REQUIRE(condition)                             \
  ELIGO_RETURN_IF_ERROR((condition) ? absl::OkStatus() \
                                    : absl::InternalError("this does not hold: " #condition))

namespace eligo::simulation {

bool AllOver(const Cluster& cluster);

// 0 if the job has no such option.
int64_t Option(const v1::JobSpec& job, const char* name);

// For a job that is over: no gradient is lost or repeated, and it has the bits of a run without
// faults.
absl::Status Check(const MemoryStore::Run& run);

}  // namespace eligo::simulation
