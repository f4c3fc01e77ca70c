#include "server/coordinator/journal.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace eligo {
namespace {

// While the disk fails, points of the learning curve past this many are dropped.
constexpr size_t kMaxPending = 10'000;

}  // namespace

void Journal::Follow(Training& training, bool flush, EventContext& context) {
  for (v1::JobEvent& event : training.TakeEvents()) {
    if (pending_.size() < kMaxPending || !event.has_progress())
      pending_.push_back(std::move(event));
  }
  if (training.state() != announced_) {
    announced_ = training.state();
    *pending_.emplace_back().mutable_status() = training.Status();
  }
  if (pending_.empty() || writing_ > 0 || context.now < retry_at_) return;
  // A recovery never repeats the points before its checkpoint, so they go to the disk ahead of it.
  if (!flush && !training.gathering() && announced_ == stored_) return;
  writing_ = pending_.size();
  being_stored_ = announced_;
  context.effects.emplace_back(effect::Record{training.Status(), pending_});
}

void Journal::Recorded(const absl::Status& status, Training& training, EventContext& context) {
  if (status.ok()) {
    pending_.erase(pending_.begin(), pending_.begin() + writing_);
    stored_ = being_stored_;
    if (std::ranges::none_of(pending_, &v1::JobEvent::has_evaluation))
      training.EvaluationsRecorded();
  } else {
    retry_at_ = context.now + context.settings.retry_interval;
    if (!failing_) {
      context.effects.emplace_back(
          effect::Log{absl::StrCat("a job's history waits for the disk: ", status.message())});
    }
  }
  failing_ = !status.ok();
  writing_ = 0;
}

}  // namespace eligo
