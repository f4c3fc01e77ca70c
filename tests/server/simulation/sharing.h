#pragma once

#include "absl/status/status.h"
#include "tests/server/simulation/cluster.h"

namespace eligo::simulation {

// On a cluster that is at rest: behind 500 jobs of one owner, a job of another and an urgent one
// must each start within one checkpoint, and those that give way must lose no work. It leaves those
// that have begun finished, and no trace of the others.
absl::Status CheckSharing(Cluster& cluster, Timeline& timeline);

}  // namespace eligo::simulation
