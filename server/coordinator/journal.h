#pragma once

#include <vector>

#include "server/events/event_context.h"
#include "server/training/training.h"

namespace eligo {

// Gets one job's status and history to the disk: one write at a time, tried again until it
// succeeds.
class Journal {
 public:
  explicit Journal(v1::JobState stored) : announced_(stored), stored_(stored) {}

  // A change of state is written at once. Other news waits until `flush`, to be written together.
  void Follow(Training& training, bool flush, EventContext& context);
  void Recorded(const absl::Status& status, Training& training, EventContext& context);

  // The last state that it saw, and the one that is on disk.
  v1::JobState announced() const { return announced_; }
  v1::JobState stored() const { return stored_; }
  bool settled() const { return pending_.empty() && !writing_; }

 private:
  std::vector<v1::JobEvent> pending_;
  size_t writing_ = 0;  // How many of them the write that is under way holds.
  v1::JobState announced_;
  v1::JobState being_stored_ = v1::JOB_STATE_UNSPECIFIED;
  v1::JobState stored_;
  absl::Time retry_at_;
  bool failing_ = false;
};

}  // namespace eligo
