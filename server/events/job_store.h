#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/events/events.h"

namespace eligo {

// Where the coordinator's effects reach the disk: a server's state folder, or the run folder of
// `train`. Calls for different jobs may come at the same time.
class JobStore {
 public:
  virtual ~JobStore() = default;

  // Unavailable and ResourceExhausted mean that it may work later.
  virtual absl::StatusOr<StoredJob> Load(const std::string& job_id) = 0;

  // Also publishes the checkpoint's policy. Returns the parameters' hash.
  virtual absl::StatusOr<std::string> WriteCheckpoint(const std::string& job_id,
                                                      const Checkpoint& checkpoint) = 0;

  // A recovery deletes the progress after its update, and a point replaces any at or after its
  // steps.
  virtual absl::Status Record(const v1::Job& job, std::span<const v1::JobEvent> events) = 0;
};

}  // namespace eligo
