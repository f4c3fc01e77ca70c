// How a job takes its workers' answers.
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/base/lack_of_memory.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "server/training/training.h"

namespace eligo {
namespace {

constexpr size_t kMaxGroupIdBytes = 1024;
constexpr int kMaxWarnings = 16;
constexpr size_t kMaxRefusalNotices = 16;
constexpr std::string_view kCoordinator = "the coordinator";

}  // namespace

struct Training::Update {
  void Compute() {
    outcome = CatchingLackOfMemory(kCoordinator, [&] {
      return learner->Learn(std::move(batch), absl::ToDoubleSeconds(learned.elapsed));
    });
  }

  std::unique_ptr<Learner> learner;
  Batch batch;
  Generation::Request last;  // Of its round.
  effect::Learned learned;   // With the job's steps and episodes before it.
  absl::StatusOr<Learner::Outcome> outcome = absl::UnknownError("not computed");
};

void Training::Hear(WorkerId worker, ToCoordinator envelope, EventContext& context) {
  if (update_ == nullptr) return Take(worker, std::move(envelope), context);
  deferred_.emplace_back(worker, std::move(envelope));
}

bool Training::TakeDeferred(EventContext& context) {
  if (update_ != nullptr || deferred_.empty()) return false;
  auto [worker, envelope] = std::move(deferred_.front());
  deferred_.pop_front();
  Take(worker, std::move(envelope), context);
  return true;
}

void Training::Take(WorkerId worker, ToCoordinator envelope, EventContext& context) {
  const v1::WorkerMessage& message = envelope.message;
  std::optional<Generation::Request> request;
  if (generation_) {
    request = generation_->Match(worker, message);
  } else if (Uses(worker) && message.request() == prepare_request_) {
    request = {worker, v1::WorkerMessage::kPrepared};
  }
  if (!request) return;
  if (message.has_failure()) {
    return TakeFailure(worker, message.failure().kind(), Printable(message.failure().reason()),
                       context);
  }
  const absl::Status status = CatchingLackOfMemory(kCoordinator, [&] {
    return message.kind_case() == request->answer
               ? TakeAnswer(*request, std::move(envelope), context)
               : absl::InvalidArgumentError("it is of the wrong kind");
  });
  if (absl::IsResourceExhausted(status)) return TakeLackOfMemory(status.message(), context);
  if (!status.ok()) {
    TakeFailure(worker, v1::Failure::KIND_UNFIT,
                absl::StrCat("its answer is malformed: ", Printable(status.message())), context);
  }
}

absl::Status Training::TakeAnswer(const Generation::Request& request, ToCoordinator answer,
                                  EventContext& context) {
  if (answer.message.has_prepared()) return TakePrepared(answer, context);
  if (answer.message.has_evaluated()) {
    return TakeEvaluation(answer.message.evaluated().evaluation(), context);
  }
  if (answer.message.has_saved()) {
    return generation_->AddStates(request, std::move(answer), context.settings.memory_bytes);
  }
  if (answer.message.has_gradients()) {
    ELIGO_ASSIGN_OR_RETURN(
        std::optional<Batch> batch,
        generation_->AddGradients(request, std::move(answer), learner_->state().layout));
    // Asynchronous rounds that were under way when the job reached its end do not count.
    if (batch && !learner_->stopped()) TakeBatch(request, *std::move(batch), context);
  } else if (answer.message.has_group_opened()) {
    if (answer.message.group_opened().group_id().size() > kMaxGroupIdBytes) {
      return absl::InvalidArgumentError("its group id is too long");
    }
    generation_->SetGroupId(answer.message.group_opened().group_id());
  } else {
    TakeAssigned(answer.message.assigned(), context);
  }
  return absl::OkStatus();
}

void Training::TakeAssigned(const v1::Assigned& assigned, EventContext& context) {
  if (!assigned.inexact_reason().empty()) {
    learner_->MarkInexact(Printable(assigned.inexact_reason()));
  }
  if (assigned.abandoned_episodes() <= 0) return;
  constexpr std::string_view kLost = "an episode could not be brought back from a checkpoint";
  learner_->spec().execution().reproducible()
      ? Fail(absl::StrCat(kLost, ", and execution.reproducible forbids going on without it"),
             context)
      : learner_->MarkInexact(kLost);
}

absl::Status Training::TakeEvaluation(const v1::Evaluation& evaluation, EventContext& context) {
  ELIGO_ASSIGN_OR_RETURN(v1::Evaluation judged, learner_->Judge(evaluation));
  *events_.emplace_back().mutable_evaluation() = std::move(judged);
  evaluation_unrecorded_ = true;
  counted_until_ = context.now;  // It is no time spent training.
  context.reschedule |= done();
  return absl::OkStatus();
}

absl::Status Training::TakePrepared(const ToCoordinator& answer, EventContext& context) {
  const v1::JobSpec& spec = unprepared_->spec;
  v1::Blueprint blueprint = answer.message.prepared().blueprint();
  blueprint.set_backend(Printable(blueprint.backend(), 32));
  ELIGO_ASSIGN_OR_RETURN(const Layout layout, Layout::Of(spec, blueprint));
  ELIGO_ASSIGN_OR_RETURN(Weights weights, layout.ReadWeights(answer.attachments));

  if (const auto excess = TooLarge(blueprint, Footprint::Of(spec, blueprint, layout), context)) {
    Fail(*excess, context);
    return absl::OkStatus();
  }
  if (spec.model().has_init_from()) {
    auto start = ParseInitialWeights(unprepared_->init_file, layout.parameters, weights.normalizer,
                                     spec.normalize().actions());
    if (!start.ok()) {
      Fail(absl::StrCat("model.init_from: ", start.status().message()), context);
      return absl::OkStatus();
    }
    weights = *std::move(start);
  }
  const int unsaid = claim_.footprint ? 0 : kMaxWarnings;  // It may have been prepared before.
  for (const std::string& warning : blueprint.warnings() | std::views::take(unsaid)) {
    Notice(warning, context);
  }
  Adopt(Learner::Begin(spec, blueprint, context.workers.at(preparer_).platform(), layout,
                       std::move(weights)),
        context);
  just_prepared_ = true;
  return absl::OkStatus();
}

void Training::TakeBatch(const Generation::Request& last, Batch batch, EventContext& context) {
  const v1::Tally& tally = learner_->tally();
  const effect::Learned before = {
      .job_id = status_.job_id(),
      .steps = tally.steps(),
      .episodes = tally.episodes(),
      .staleness = tally.updates() - batch.version,
      .elapsed = context.now - std::exchange(counted_until_, context.now)};
  const bool small =
      learner_->state().layout.parameters.total_size() <= context.settings.most_inline_parameters;
  if (!small) learner_->Describe(status_);
  Update update = {std::move(learner_), std::move(batch), last, before};
  if (small) {
    update.Compute();
    return TakeOutcome(update, context);
  }
  update_ = std::make_shared<Update>(std::move(update));
  update_request_ = ++context.last_request;
  context.effects.emplace_back(effect::Compute{status_.job_id(), update_request_,
                                               [shared = update_] { shared->Compute(); }});
}

void Training::Computed(uint64_t request, EventContext& context) {
  if (update_ == nullptr || request != update_request_) return;
  TakeOutcome(*std::exchange(update_, nullptr), context);
}

void Training::TakeOutcome(Update& update, EventContext& context) {
  learner_ = std::move(update.learner);
  absl::StatusOr<Learner::Outcome>& outcome = update.outcome;
  if (absl::IsResourceExhausted(outcome.status())) {
    return TakeLackOfMemory(outcome.status().message(), context);
  }
  if (!outcome.ok()) return Fail(outcome.status().message(), context);
  effect::Learned& learned = update.learned;
  learned.steps = learner_->tally().steps() - learned.steps;
  learned.episodes = learner_->tally().episodes() - learned.episodes;
  learned.applied = outcome->applied;
  context.effects.emplace_back(std::move(learned));
  generation_->Credit(update.last, outcome->applied, context.workers);
  context.reschedule |= done();
  if (outcome->point) *events_.emplace_back().mutable_progress() = *std::move(outcome->point);
  for (const std::string& notice : outcome->notices) Notice(notice, context);
}

void Training::TakeFailure(WorkerId worker, v1::Failure::Kind kind, std::string reason,
                           EventContext& context) {
  if (kind == v1::Failure::KIND_JOB) return Fail(reason, context);
  if (kind == v1::Failure::KIND_GROUP && generation_ && generation_->group_size() > 0) {
    return TakeGroupFailure(
        absl::StrCat("worker ", context.workers.at(worker).name(), ": ", reason), context);
  }
  // Workers are asked again and again, and would fill the history with the same answer.
  const std::string notice =
      absl::StrCat("worker ", context.workers.at(worker).name(), " cannot run it: ", reason);
  if (said_refusals_.size() < kMaxRefusalNotices && said_refusals_.insert(notice).second) {
    Notice(notice, context);
  }
  claim_.refusals[worker] = std::move(reason);
  Unload(Phase::kUnloaded, context);
}

void Training::TakeGroupFailure(std::string_view reason, EventContext& context) {
  const bool formed = phase_ != Phase::kAssigning;
  std::string what =
      absl::StrCat("its NCCL group ", formed ? "broke" : "could not form", ": ", reason);
  if (aggregation_.GiveUp(formed)) {
    if (claim_.needs.nccl) return Fail(what, context);
    Notice(absl::StrCat("going on over gRPC, since ", what), context);
  }
  // A group forms right after a checkpoint, so nothing is lost with one that does not.
  formed ? Crash(std::move(what), context) : Unload(Phase::kUnloaded, context);
}

void Training::TakeLackOfMemory(std::string_view reason, EventContext& context) {
  if (strikes_ + 1 >= context.settings.max_crashes) return Fail(reason, context);
  Crash(std::string(reason), context);
}

}  // namespace eligo
