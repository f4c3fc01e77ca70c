#pragma once

#include "worker/envs/access.h"
#include "worker/worker.h"

namespace eligo {

// A worker that runs real jobs on this machine's processors, within the memory that it may use.
WorkerOptions LocalWorkerOptions(const EnvAccess& access = {});

}  // namespace eligo
