#include "server/training/rounds.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/lack_of_memory.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/progress_csv.h"
#include "core/learning/evaluation_plan.h"
#include "core/learning/learner_state.h"
#include "core/learning/tally.h"
#include "core/protocol/trials.h"

namespace eligo {
namespace {

constexpr size_t kMaxGroupIdBytes = 1024;
// So that a pause takes under a second.
constexpr absl::Duration kLongestRound = absl::Milliseconds(500);
// Episodes may never end, and other jobs wait meanwhile.
constexpr absl::Duration kLongestWaitForEpisodes = absl::Hours(1);
// Of a round, so that no sum of them overflows.
constexpr int64_t kMostUpdates = int64_t{1} << 40;
constexpr double kMostSeconds = 1e9;

// Fails unless a worker could have come there from where the learner is.
absl::Status CheckProgress(const v1::Trained& trained, const Learner& learner) {
  const v1::Tally& before = learner.tally();
  const v1::Tally& after = trained.state().tally();
  if (!IsSound(after) || after.updates() < before.updates() || after.steps() < before.steps() ||
      after.episodes() < before.episodes() || after.train_seconds() < before.train_seconds() ||
      after.updates() - before.updates() > kMostUpdates ||
      after.train_seconds() - before.train_seconds() > kMostSeconds ||
      after.inexact_reason() != before.inexact_reason() ||
      after.evaluation_steps() != before.evaluation_steps() ||
      after.evaluations_since_best() != before.evaluations_since_best() ||
      !google::protobuf::util::MessageDifferencer::Equals(after.last_evaluation(),
                                                          before.last_evaluation()) ||
      after.best().evaluation_return() != before.best().evaluation_return()) {
    return absl::InvalidArgumentError("its counts do not follow from the job's");
  }
  int64_t last = before.updates();
  const auto sound = [&](const v1::Progress& point) {
    return point.updates() > std::exchange(last, point.updates()) && last <= after.updates() &&
           point.figures().size() <= 2 * kMaxFigures &&
           std::ranges::all_of(point.figures(),
                               [](const auto& figure) { return IsFigureName(figure.first); });
  };
  if (trained.points_size() > kMostTrainedPoints || !std::ranges::all_of(trained.points(), sound)) {
    return absl::InvalidArgumentError("its points are too many, out of order or misnamed");
  }
  return absl::OkStatus();
}

}  // namespace

struct Rounds::Update {
  void Compute() {
    outcome = CatchingLackOfMemory(kCoordinator, [&] {
      return learner->Learn(std::move(batch), absl::ToDoubleSeconds(before.elapsed));
    });
  }

  std::unique_ptr<Learner> learner;
  Batch batch;
  Generation::Request last;  // Of its round.
  effect::Learned before;
  absl::StatusOr<Learner::Outcome> outcome = absl::UnknownError("not computed");
};

void Rounds::Start(int64_t until_update, EventContext& context) {
  // Long enough for the trip to cost little. A generation's first round is one rollout, which shows
  // what a trip takes.
  const absl::Duration time =
      !pace_.trip()
          ? absl::ZeroDuration()
          : std::min({std::max(context.settings.shortest_round, 100 * *pace_.trip()), kLongestRound,
                      absl::Seconds(learner_->spec().checkpoint().every_seconds())});
  generation->StartRounds(*learner_, time, until_update, context);
}

std::optional<Setback> Rounds::Hear(WorkerId worker, ToCoordinator envelope,
                                    EventContext& context) {
  if (update_ != nullptr) {
    deferred_.emplace_back(worker, std::move(envelope));
    return std::nullopt;
  }
  const v1::WorkerMessage& message = envelope.message;
  const auto request = generation ? generation->Match(worker, message) : std::nullopt;
  if (!request) return std::nullopt;
  if (message.has_failure()) {
    Setback setback = Setback::Of(worker, message.failure());
    if (setback.cause == Setback::Cause::kJob && message.failure().has_trained()) {
      TakeLastProgress(message.failure().trained(), context);
    }
    return setback;
  }
  if (message.kind_case() != request->answer) {
    return Setback::Of(worker, absl::InvalidArgumentError("it is of the wrong kind"));
  }
  const auto setback = CatchingLackOfMemory(
      kCoordinator, [&] { return TakeAnswer(*request, std::move(envelope), context); });
  return setback.ok() ? *setback : Setback::Of(worker, setback.status());
}

std::optional<std::pair<WorkerId, ToCoordinator>> Rounds::TakeDeferred() {
  if (update_ != nullptr || deferred_.empty()) return std::nullopt;
  std::pair<WorkerId, ToCoordinator> first = std::move(deferred_.front());
  deferred_.pop_front();
  return first;
}

absl::StatusOr<std::optional<Setback>> Rounds::TakeAnswer(const Generation::Request& request,
                                                          ToCoordinator answer,
                                                          EventContext& context) {
  const v1::WorkerMessage& message = answer.message;
  if (message.has_assigned()) return TakeAssigned(request.worker, message.assigned(), context);
  if (message.has_gradients()) {
    computing_ = std::max(computing_, absl::Seconds(message.gradients().seconds()));
    ELIGO_ASSIGN_OR_RETURN(
        std::optional<Batch> batch,
        generation->AddGradients(request, std::move(answer), learner_->state().layout));
    // Asynchronous rounds that were under way when the job reached its end do not count.
    if (batch && !learner_->stopped()) return TakeBatch(request, *std::move(batch), context);
  } else if (message.has_trained()) {
    if (generation->Leads(request.worker)) {
      ELIGO_RETURN_IF_ERROR(TakeTrained(request, answer, context));
    }
  } else if (message.has_evaluated()) {
    ELIGO_RETURN_IF_ERROR(TakeEvaluation(message.evaluated().evaluation(), context));
  } else if (message.has_saved()) {
    ELIGO_RETURN_IF_ERROR(
        generation->AddStates(request, std::move(answer), context.settings.memory_bytes));
  } else if (message.has_group_opened()) {
    if (message.group_opened().group_id().size() > kMaxGroupIdBytes) {
      return absl::InvalidArgumentError("its group id is too long");
    }
    generation->SetGroupId(message.group_opened().group_id());
  }
  return std::nullopt;
}

std::optional<Setback> Rounds::TakeAssigned(WorkerId worker, const v1::Assigned& assigned,
                                            const EventContext& context) {
  // On another platform, the last bits may differ with good reason.
  if (assigned.inexact_reason() == kOtherEpisodes &&
      SamePlatform(context.workers.at(worker).platform(), learner_->state().header.platform())) {
    return Setback{Setback::Cause::kWorker,
                   absl::StrCat(kOtherEpisodes, ", as when a package or a data file differs"),
                   worker};
  }
  if (!assigned.inexact_reason().empty()) {
    learner_->MarkInexact(Printable(assigned.inexact_reason()));
  }
  if (assigned.abandoned_episodes() <= 0) return std::nullopt;
  constexpr std::string_view kLost = "an episode could not be brought back from a checkpoint";
  if (learner_->spec().execution().reproducible()) {
    return Setback::OfJob(
        absl::StrCat(kLost, ", and execution.reproducible forbids going on without it"));
  }
  learner_->MarkInexact(kLost);
  const v1::RolloutSpec& rollout = learner_->spec().rollout();
  episodes_awaited_ =
      learner_->tally().episodes() + int64_t{rollout.shards()} * rollout.envs_per_shard();
  awaited_until_ = context.now + kLongestWaitForEpisodes;
  return std::nullopt;
}

absl::Status Rounds::TakeEvaluation(const v1::Evaluation& evaluation, EventContext& context) {
  ELIGO_ASSIGN_OR_RETURN(v1::Evaluation judged, learner_->Judge(evaluation));
  chronicle_.Tell(std::move(judged));
  const int64_t budget = EvaluationBudget(learner_->spec());
  if (learner_->done() && learner_->tally().evaluation_steps() > budget) {
    chronicle_.NoticeOnce(
        absl::StrCat("evaluations took ", Plural(learner_->tally().evaluation_steps(), "step"),
                     ", and evaluation.max_share gives them ", FormatCount(budget),
                     ", which was too few for the last one to play whole episodes"),
        context);
  }
  counted_until_ = context.now;  // It is no time spent training.
  context.reschedule |= learner_->done();
  return absl::OkStatus();
}

std::optional<Setback> Rounds::TakeBatch(const Generation::Request& last, Batch batch,
                                         EventContext& context) {
  effect::Learned before = Counts(context.now);
  before.staleness = before.updates - batch.version;
  const bool small =
      learner_->state().layout.parameters.total_size() <= context.settings.most_inline_parameters;
  if (!small) learner_->Describe(chronicle_.status);
  Update update = {std::move(learner_), std::move(batch), last, before};
  if (small) {
    update.Compute();
    return TakeOutcome(update, context);
  }
  update_ = std::make_shared<Update>(std::move(update));
  update_request_ = ++context.last_request;
  context.effects.emplace_back(effect::Compute{chronicle_.status.job_id(), update_request_,
                                               [shared = update_] { shared->Compute(); }});
  return std::nullopt;
}

std::optional<Setback> Rounds::Computed(uint64_t request, EventContext& context) {
  if (update_ == nullptr || request != update_request_) return std::nullopt;
  return TakeOutcome(*std::exchange(update_, nullptr), context);
}

std::optional<Setback> Rounds::TakeOutcome(Update& update, EventContext& context) {
  learner_ = std::move(update.learner);
  absl::StatusOr<Learner::Outcome>& outcome = update.outcome;
  if (absl::IsResourceExhausted(outcome.status())) return Setback::Of(0, outcome.status());
  if (!outcome.ok()) return Setback::OfJob(outcome.status().message());
  Book(std::move(update.before), update.last, context);
  if (outcome->point) chronicle_.Tell(*std::move(outcome->point));
  for (const std::string& notice : outcome->notices) chronicle_.NoticeOnce(notice, context);
  return std::nullopt;
}

absl::Status Rounds::TakeTrained(const Generation::Request& request, const ToCoordinator& answer,
                                 EventContext& context) {
  const v1::Trained& trained = answer.message.trained();
  const Checkpoint& old = learner_->state();
  ELIGO_RETURN_IF_ERROR(CheckProgress(trained, *learner_));
  ELIGO_ASSIGN_OR_RETURN(Checkpoint state, ReadLearnerState(trained.state(), answer.attachments,
                                                            old.header, old.layout));
  if (state.weights.parameters.FindNonFinite() || state.best.parameters.FindNonFinite()) {
    return absl::InvalidArgumentError("its weights are not finite");
  }
  if (!state.has_best()) state.best = old.best;
  v1::Tally& tally = *state.header.mutable_tally();
  if (tally.updates() == old.header.tally().updates() ||
      tally.steps() == old.header.tally().steps() || tally.has_best() != state.has_best()) {
    return absl::InvalidArgumentError("it has not trained, or its best weights are missing");
  }

  const effect::Learned before = Counts(context.now);
  const double seconds = old.header.tally().train_seconds();
  computing_ = absl::Seconds(tally.train_seconds() - seconds);
  // The trip counts too, unless that would end the job where its learning curve has no point.
  v1::Tally with_trip = tally;
  with_trip.set_train_seconds(seconds +
                              absl::ToDoubleSeconds(std::max(computing_, before.elapsed)));
  const v1::JobSpec& spec = learner_->spec();
  if (ShouldStop(spec, with_trip) == ShouldStop(spec, tally)) tally = std::move(with_trip);
  // A round of fewer than three updates moves more bytes than their gradients and weights would.
  const absl::Duration update_time = computing_ / (tally.updates() - before.updates);
  if (!old.header.blueprint().has_updates() && 3 * update_time > kLongestRound &&
      before.elapsed > 1.1 * computing_) {
    generation->ApplyOnCoordinator();
  }
  learner_->Replace(std::move(state));
  Book(before, request, context);
  TellProgress(trained, context);
  return absl::OkStatus();
}

void Rounds::TakeLastProgress(const v1::Trained& trained, EventContext& context) {
  if (!CheckProgress(trained, *learner_).ok()) return;
  Checkpoint state = learner_->state();
  *state.header.mutable_tally() = trained.state().tally();
  learner_->Replace(std::move(state));
  TellProgress(trained, context);
}

void Rounds::TellProgress(const v1::Trained& trained, EventContext& context) {
  for (const v1::Progress& point : trained.points()) chronicle_.Tell(point);
  for (const std::string& notice : trained.notices()) chronicle_.NoticeOnce(notice, context);
}

effect::Learned Rounds::Counts(absl::Time now) {
  const v1::Tally& tally = learner_->tally();
  return {.job_id = chronicle_.status.job_id(),
          .steps = tally.steps(),
          .episodes = tally.episodes(),
          .updates = tally.updates(),
          .staleness = 0,
          .elapsed = now - std::exchange(counted_until_, now)};
}

void Rounds::Book(effect::Learned learned, const Generation::Request& last, EventContext& context) {
  const v1::Tally& tally = learner_->tally();
  learned.steps = tally.steps() - learned.steps;
  learned.episodes = tally.episodes() - learned.episodes;
  learned.updates = tally.updates() - learned.updates;
  pace_.Add({learned.updates, learned.steps, learned.elapsed, std::exchange(computing_, {})});
  generation->Credit(last, learned.updates, context.workers);
  context.effects.emplace_back(std::move(learned));
  context.reschedule |= learner_->done();
}

}  // namespace eligo
