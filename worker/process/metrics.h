#pragma once

#include <memory>

#include "core/base/thread_pool.h"
#include "core/protocol/protocol.h"
#include "worker/worker.h"

namespace eligo {

class MetricsPage;

// A worker's metrics (docs/metrics.md). It stands between the worker and its executor, in order to
// time each task, and the connection tells it what passes.
//
// Connected, Disconnected and Received come from the thread that calls the worker. The lanes that
// this thread opens are charged to the job of the message that it received last.
class WorkerMetrics final : public Executor {
 public:
  // The executor's tasks may outlive this.
  WorkerMetrics(Executor& executor, WorkerOptions options);

  std::shared_ptr<Lane> OpenLane() override;

  void Connected();
  void Disconnected();
  void Received(const ToWorker& envelope);

  // Thread-safe.
  void Write(MetricsPage& page) const;

 private:
  struct State;
  class TimedLane;

  Executor& executor_;
  const WorkerOptions options_;
  const std::shared_ptr<State> state_;
};

}  // namespace eligo
