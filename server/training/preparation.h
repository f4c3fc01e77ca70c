#pragma once

#include <optional>
#include <string>
#include <variant>

#include "core/protocol/footprint.h"
#include "server/events/event_context.h"
#include "server/training/setback.h"

namespace eligo {

// Says so if this coordinator could not hold the job even alone.
std::optional<std::string> TooLarge(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                                    const Layout& layout, const CoordinatorSettings& settings);

// A job that has no checkpoint yet, while a worker works out its blueprint and initial weights.
class Preparation {
 public:
  // Sends the request.
  Preparation(const std::string& job_id, StoredJob job, WorkerId worker, EventContext& context);

  WorkerId worker() const { return worker_; }
  bool Awaits(WorkerId worker, const v1::WorkerMessage& message) const {
    return worker == worker_ && message.request() == request_;
  }

  // From that answer: the job with its first checkpoint, which has yet to be stored.
  std::variant<StoredJob, Setback> Finish(const ToCoordinator& answer, const EventContext& context);

 private:
  absl::StatusOr<Checkpoint> ReadAnswer(const ToCoordinator& answer,
                                        const EventContext& context) const;

  StoredJob job_;
  WorkerId worker_;
  uint64_t request_;
};

}  // namespace eligo
