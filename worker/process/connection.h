#pragma once

#include <atomic>
#include <functional>
#include <string_view>

#include "absl/status/status.h"
#include "core/rpc/endpoint.h"
#include "worker/process/metrics.h"
#include "worker/worker.h"

namespace eligo {

// Works for a coordinator over gRPC: waits for it, and dials again whenever the connection ends.
// Once `leave` is set, it hands its shards over and returns. Fails if the coordinator turns it away
// for good. With `metrics`, that must be the executor too. If its GPU dies, it ends the process.
absl::Status ServeCoordinator(const Endpoint& endpoint, WorkerOptions options, Executor& executor,
                              const std::atomic<bool>& leave,
                              const std::function<void(std::string_view)>& log,
                              WorkerMetrics* metrics = nullptr);

}  // namespace eligo
