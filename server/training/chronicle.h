#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "server/events/event_context.h"

namespace eligo {

// What there is to tell of one job.
class Chronicle {
 public:
  explicit Chronicle(v1::Job job) : status(std::move(job)) {}

  void Log(std::string_view text, EventContext& context) const {
    context.effects.emplace_back(effect::Log{absl::StrCat("job ", status.job_id(), ": ", text)});
  }
  void Notice(std::string_view text, EventContext& context) {
    Log(text, context);
    events.emplace_back().set_notice(Printable(text));
  }
  // For what a worker may say again whenever it is asked, which would fill the history.
  void NoticeOnce(std::string_view text, EventContext& context) {
    if (said_.size() < kMostNotices && said_.emplace(Printable(text)).second) {
      Notice(Printable(text), context);
    }
  }

  void Tell(v1::Progress point) {
    *events.emplace_back().mutable_progress() = std::move(point);
    ++unacknowledged;
  }
  void Tell(v1::Evaluation evaluation) {
    *events.emplace_back().mutable_evaluation() = std::move(evaluation);
    ++unacknowledged;
    evaluation_unrecorded = true;
  }

  v1::Job status;                    // Its counts are the learner's while there is one.
  std::vector<v1::JobEvent> events;  // That the journal has yet to take.
  // No checkpoint may be written meanwhile, since a recovery would not repeat the evaluation.
  bool evaluation_unrecorded = false;
  int64_t unacknowledged = 0;  // Points and evaluations. It matters only in lock-step.

 private:
  static constexpr size_t kMostNotices = 96;

  std::set<std::string, std::less<>> said_;
};

}  // namespace eligo
