#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <utility>

#include "core/learning/learner.h"
#include "server/training/chronicle.h"
#include "server/training/generation.h"
#include "server/training/pace.h"
#include "server/training/setback.h"

namespace eligo {

// A loaded job's learner, the generation that works for it, and what passes between the two.
class Rounds {
 public:
  // The chronicle and the pace must outlive it.
  Rounds(std::unique_ptr<Learner> learner, Chronicle& chronicle, Pace& pace)
      : learner_(std::move(learner)), chronicle_(chronicle), pace_(pace) {}

  // Null while another thread applies an update. Workers' answers wait meanwhile.
  Learner* learner() const { return learner_.get(); }

  // From now on, the time counts as spent training.
  void StartClock(absl::Time now) { counted_until_ = now; }
  // Whether it lost its episodes when it was placed, and their successors have yet to end. If it
  // were moved before that each time, it would never see the end of a long episode.
  bool FinishingEpisodes(absl::Time now) const {
    return learner_->tally().episodes() < episodes_awaited_ && now < awaited_until_;
  }
  // Starts a round if there is room for one. It ends by that update.
  void Start(int64_t until_update, EventContext& context);

  // Each of these returns what, if anything, keeps the job from going on.
  std::optional<Setback> Hear(WorkerId worker, ToCoordinator envelope, EventContext& context);
  std::optional<Setback> Computed(uint64_t request, EventContext& context);

  // An answer that had to wait, and can now be heard.
  std::optional<std::pair<WorkerId, ToCoordinator>> TakeDeferred();

  std::optional<Generation> generation;

 private:
  // One batch, and the learner for as long as it takes that in.
  struct Update;

  // Those with a status fail if the answer is malformed.
  absl::StatusOr<std::optional<Setback>> TakeAnswer(const Generation::Request& request,
                                                    ToCoordinator answer, EventContext& context);
  std::optional<Setback> TakeAssigned(WorkerId worker, const v1::Assigned& assigned,
                                      const EventContext& context);
  absl::Status TakeEvaluation(const v1::Evaluation& evaluation, EventContext& context);
  std::optional<Setback> TakeBatch(const Generation::Request& last, Batch batch,
                                   EventContext& context);
  std::optional<Setback> TakeOutcome(Update& update, EventContext& context);
  absl::Status TakeTrained(const Generation::Request& request, const ToCoordinator& answer,
                           EventContext& context);
  // Of a job that fails, and is never saved again.
  void TakeLastProgress(const v1::Trained& trained, EventContext& context);
  void TellProgress(const v1::Trained& trained, EventContext& context);

  // The job's counts before a round is taken in, which Book turns into what it added.
  effect::Learned Counts(absl::Time now);
  void Book(effect::Learned learned, const Generation::Request& last, EventContext& context);

  std::unique_ptr<Learner> learner_;
  Chronicle& chronicle_;
  Pace& pace_;
  absl::Time counted_until_;  // Of the time spent training.
  absl::Duration computing_;  // The longest that a worker has spent on this round.
  int64_t episodes_awaited_ = 0;
  absl::Time awaited_until_;

  std::shared_ptr<Update> update_;  // While another thread computes it.
  uint64_t update_request_ = 0;
  std::deque<std::pair<WorkerId, ToCoordinator>> deferred_;
};

}  // namespace eligo
