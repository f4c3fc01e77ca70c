#pragma once

#include "worker/envs/access.h"
#include "worker/worker.h"

namespace eligo {

// A worker that runs real jobs on this machine's CPUs, within the memory that it may use.
WorkerOptions LocalWorkerOptions(const EnvAccess& access = {});

// The same for a device: "cpu", "cuda" or "cuda:N". Fails if it cannot be used, saying why.
absl::StatusOr<WorkerOptions> OpenDevice(std::string_view device, const EnvAccess& access);

// `asked`, or if that is 0, one for a GPU and otherwise all that this process may use.
int ThreadsFor(const WorkerOptions& worker, int asked);

}  // namespace eligo
