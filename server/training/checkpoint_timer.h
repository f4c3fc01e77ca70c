#pragma once

#include <algorithm>
#include <cstdint>

#include "absl/time/time.h"
#include "eligo/v1/job.pb.h"

namespace eligo {

// Says when a job's next checkpoint is due, and whether one is on its way to the disk.
class CheckpointTimer {
 public:
  // The job's state at this update is about to be gathered, or has been loaded.
  void Begin(int64_t update, absl::Time now) {
    update_ = update;
    begun_ = ended_ = now;
  }
  void StartWriting() { writing_ = true; }
  void EndWriting(absl::Time now) {
    writing_ = false;
    ended_ = now;
    // One slow checkpoint may only mean that the process was stopped.
    cost_ = std::min(now - begun_, last_cost_);
    last_cost_ = now - begun_;
  }

  bool writing() const { return writing_; }
  int64_t update() const { return update_; }

  // The update from which `every_updates` makes the next one due.
  int64_t NextUpdate(const v1::CheckpointSpec& spec) const {
    return spec.has_every_updates() ? (update_ / spec.every_updates() + 1) * spec.every_updates()
                                    : INT64_MAX;
  }

  bool Due(const v1::CheckpointSpec& spec, int64_t update, absl::Time now) const {
    if (update >= NextUpdate(spec)) return true;
    // A pause of 19 times their cost keeps checkpoints to 5% of the time.
    return update > update_ && !writing_ &&
           now - ended_ >= std::max(absl::Seconds(spec.every_seconds()), 19 * cost_);
  }

 private:
  int64_t update_ = 0;
  absl::Time begun_;
  absl::Time ended_;
  absl::Duration last_cost_;
  absl::Duration cost_;
  bool writing_ = false;
};

}  // namespace eligo
