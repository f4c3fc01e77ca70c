#include "server/training/training.h"

#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {
namespace {

// After this many crashes, a job is kept apart from others like it.
constexpr int kSuspectStrikes = 2;
constexpr size_t kMaxGroupIdBytes = 1024;
constexpr int kMaxWarnings = 16;

}  // namespace

Training::Training(const event::JobAdded& added)
    : status_(added.job), claim_{.needs = added.needs}, desired_(added.desired) {
  if (status_.state() == v1::JOB_STATE_RUNNING) {
    running_ = true;
    crash_ = "training had stopped without a last checkpoint";
    phase_ = Phase::kUnloaded;
  }
}

void Training::SetDesiredState(DesiredState desired, EventContext& context) {
  if (desired != desired_) desired_at_ = context.now;
  desired_ = desired;
  context.reschedule = true;
}

void Training::Placed() { moved_ = generation_ && generation_->placement() != claim_.placement; }

bool Training::wants_slots() const {
  return desired_ == DesiredState::kRun && !halted_ && !outcome_ && !done();
}

bool Training::Uses(WorkerId worker) const {
  if (phase_ == Phase::kPreparing) return worker == preparer_;
  return generation_ && generation_->placement().contains(worker);
}

v1::JobState Training::state() const {
  if (outcome_ && !timer_.writing()) return *outcome_;
  if (running_) return v1::JOB_STATE_RUNNING;
  return desired_ == DesiredState::kPause && phase_ == Phase::kIdle ? v1::JOB_STATE_PAUSED
                                                                    : v1::JOB_STATE_QUEUED;
}

v1::Job Training::Status() const {
  v1::Job job = status_;
  job.set_state(state());
  if (learner_) learner_->Describe(job);
  return job;
}

void Training::Advance(EventContext& context) {
  while (!outcome_ && Step(context)) {
  }
}

bool Training::Step(EventContext& context) {
  if (desired_ == DesiredState::kCancel &&
      (phase_ == Phase::kIdle || context.now - desired_at_ >= context.settings.cancel_grace)) {
    End(v1::JOB_STATE_CANCELLED, context);
    return true;
  }
  switch (phase_) {
    case Phase::kIdle:
      if (claim_.placement.empty()) return false;
      phase_ = Phase::kUnloaded;
      return true;
    case Phase::kUnloaded:
      if (context.now < retry_at_) return false;
      context.effects.emplace_back(effect::LoadJob{status_.job_id()});
      phase_ = Phase::kLoading;
      return true;
    case Phase::kUnprepared:
      claim_.placement.empty() ? Unload(Phase::kIdle, context) : Prepare(context);
      return true;
    case Phase::kHolding:
      return Hold(context);
    case Phase::kAssigning:
      if (!generation_->quiet() || !generation_->FormGroup(context)) return false;
      status_.set_nccl_workers(generation_->group_size());
      if (status_.nccl_workers() > 0) learner_->MarkInexact("NCCL added its gradients");
      running_ = true;
      counted_until_ = context.now;
      phase_ = Phase::kRolling;
      return true;
    case Phase::kRolling:
      return Roll(context);
    case Phase::kGathering:
      if (!generation_->quiet() || evaluation_unrecorded_) return false;
      held_ = generation_->TakeStates();
      phase_ = Phase::kHolding;
      Write(context);
      return true;
    case Phase::kLoading:
    case Phase::kPreparing:
      break;
  }
  return false;
}

bool Training::Roll(EventContext& context) {
  if (learner_->evaluation_due()) {
    if (generation_->quiet()) generation_->AskForEvaluation(*learner_, context);
    return false;
  }
  const int64_t update = learner_->tally().updates();
  if (!learner_->plan().at_boundary() ||
      (!done() && !moved_ && !timer_.Due(learner_->spec().checkpoint(), update, context.now))) {
    generation_->StartRounds(*learner_, context);
    return false;
  }
  if (!generation_->quiet() || timer_.writing()) return false;
  timer_.Begin(update, context.now);
  generation_->AskForStates(context);
  phase_ = Phase::kGathering;
  return true;
}

bool Training::Hold(EventContext& context) {
  if (closing()) {
    ReleaseWorkers(context);
    if (held_is_stored_) {
      done() ? End(v1::JOB_STATE_SUCCEEDED, context) : Unload(Phase::kIdle, context);
      return true;
    }
    if (!timer_.writing() && context.now >= retry_at_) Write(context);
    return false;
  }
  if (generation_ && !moved_) {
    phase_ = Phase::kRolling;
  } else {
    Assign(context);
  }
  held_.clear();
  return true;
}

void Training::Prepare(EventContext& context) {
  ToWorker envelope;
  *envelope.message.mutable_prepare()->mutable_spec() = unprepared_->spec;
  if (!unprepared_->spec.env().code().empty()) envelope.attachments.push_back(code_);
  preparer_ = claim_.placement.begin()->first;
  prepare_request_ = context.Send(preparer_, status_.job_id(), std::move(envelope));
  phase_ = Phase::kPreparing;
}

void Training::Assign(EventContext& context) {
  for (const auto& [id, slots] : claim_.placement) {
    const v1::Platform& platform = context.workers.at(id).platform();
    if (SamePlatform(platform, *claim_.platform)) continue;
    learner_->MarkInexact(absl::StrCat("it began with eligo ", Describe(*claim_.platform),
                                       ", and went on with ", Describe(platform)));
  }
  if (const std::optional<std::string> other = OtherCoordinator(context)) {
    learner_->MarkInexact(absl::StrCat("it began with ", *other, ", and went on with one of ",
                                       context.settings.build));
  }
  Checkpoint checkpoint = learner_->state();
  checkpoint.shards = held_;
  generation_ = Generation(
      status_.job_id(), checkpoint, code_, claim_.placement,
      aggregation_.ChooseGroup(learner_->spec().execution(), claim_.placement, context.workers),
      generation_ ? &*generation_ : nullptr, context);
  moved_ = false;
  status_.set_workers(static_cast<int>(claim_.placement.size()));
  status_.set_slots(SlotCount(claim_.placement));
  phase_ = Phase::kAssigning;
}

void Training::Hear(WorkerId worker, ToCoordinator envelope, EventContext& context) {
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
  const absl::Status status = message.kind_case() == request->answer
                                  ? TakeAnswer(*request, std::move(envelope), context)
                                  : absl::InvalidArgumentError("it is of the wrong kind");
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
    return generation_->AddStates(request, std::move(answer), context.settings.max_job_bytes);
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

  // The shards' states, and the parameters, their best and two moments, live and in a checkpoint.
  const double bytes = 1.0 * blueprint.shard_state_bytes() * spec.rollout().shards() +
                       8.0 * layout.parameters.bytes();
  if (bytes > context.settings.max_job_bytes) {
    Fail(absl::StrCat("its checkpoints need ", FormatBytes(bytes),
                      " of the coordinator's memory, and the limit is ",
                      FormatBytes(context.settings.max_job_bytes),
                      "; lower rollout.shards, rollout.envs_per_shard or the model's size"),
         context);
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
  for (const std::string& warning : blueprint.warnings() | std::views::take(kMaxWarnings)) {
    Notice(warning, context);
  }
  Adopt(Learner::Begin(spec, blueprint, context.workers.at(preparer_).platform(), layout,
                       std::move(weights)),
        context);
  Write(context);
  return absl::OkStatus();
}

void Training::TakeBatch(const Generation::Request& last, Batch batch, EventContext& context) {
  const absl::Duration elapsed = context.now - std::exchange(counted_until_, context.now);
  const int64_t steps = learner_->tally().steps();
  const int64_t episodes = learner_->tally().episodes();
  const int64_t staleness = learner_->tally().updates() - batch.version;
  absl::StatusOr<Learner::Outcome> outcome =
      learner_->Learn(std::move(batch), absl::ToDoubleSeconds(elapsed));
  if (!outcome.ok()) return Fail(outcome.status().message(), context);
  const v1::Tally& tally = learner_->tally();
  context.effects.emplace_back(effect::Learned{status_.job_id(), tally.steps() - steps,
                                               tally.episodes() - episodes, staleness,
                                               outcome->applied, elapsed});
  generation_->Credit(last, outcome->applied, context.workers);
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
  Notice(absl::StrCat("worker ", context.workers.at(worker).name(), " cannot run it: ", reason),
         context);
  claim_.refusals[worker] = {std::move(reason), kind != v1::Failure::KIND_NO_ROOM};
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

void Training::Lose(const v1::Worker& worker, std::string_view reason, EventContext& context) {
  if (!Uses(worker.worker_id())) return;
  Crash(absl::StrCat("worker ", worker.name(), " was lost: ", reason), context);
}

void Training::Crash(std::string reason, EventContext& context) {
  crash_ = std::move(reason);
  claim_.suspect = ++strikes_ >= kSuspectStrikes;
  if (strikes_ < context.settings.max_crashes) return Unload(Phase::kUnloaded, context);
  Fail(absl::StrCat("its workers died ", strikes_,
                    " times with no progress in between, so it may be what kills them. Last, ",
                    crash_),
       context);
}

void Training::Loaded(absl::StatusOr<StoredJob> stored, EventContext& context) {
  if (outcome_) return;
  if (absl::IsUnavailable(stored.status()) || absl::IsResourceExhausted(stored.status())) {
    status_.set_warning(Printable(stored.status().message()));
    retry_at_ = context.now + context.settings.retry_interval;
    phase_ = Phase::kUnloaded;
    return;
  }
  if (!stored.ok()) return Fail(stored.status().message(), context);
  status_.clear_warning();
  for (const std::string& notice : stored->notices) Notice(notice, context);

  const int64_t updates_before = status_.updates();
  const std::string crash = std::exchange(crash_, {});
  code_ = stored->code;
  unprepared_ = *std::move(stored);
  phase_ = Phase::kUnprepared;
  if (unprepared_->checkpoint) {
    status_.set_parameters_sha256(unprepared_->parameters_sha256);
    Adopt(*std::move(unprepared_->checkpoint), context);
    status_.set_checkpoint_update(learner_->tally().updates());
    // The last checkpoint is written again, since a crash may have kept its policy from the disk.
    held_is_stored_ = !done();
  }
  const v1::Tally& tally = learner_ ? learner_->tally() : v1::Tally::default_instance();
  if (crash.empty() && tally.updates() >= updates_before) return;
  if (!crash.empty()) status_.set_recoveries(status_.recoveries() + 1);
  v1::Recovery& recovery = *events_.emplace_back().mutable_recovery();
  recovery.set_updates(tally.updates());
  recovery.set_steps(tally.steps());
  recovery.set_reason(crash.empty() ? "what came after it was not saved" : crash);
  context.effects.emplace_back(effect::Log{absl::StrCat(
      "job ", status_.job_id(), ": back at update ", tally.updates(), ": ", recovery.reason())});
}

std::optional<std::string> Training::OtherCoordinator(const EventContext& context) const {
  const std::string& build = learner_->state().header.coordinator_build();
  if (build == context.settings.build) return std::nullopt;
  return build.empty() ? "a coordinator of eligo's first release"
                       : absl::StrCat("a coordinator of eligo ", Printable(build, 128));
}

void Training::Adopt(Checkpoint checkpoint, EventContext& context) {
  // The workers were chosen before the platform was known.
  if (!claim_.platform) claim_.placement.clear();
  claim_.platform = checkpoint.header.platform();
  context.reschedule = true;
  held_ = std::move(checkpoint.shards);
  learner_.emplace(unprepared_->spec, std::move(checkpoint), context.settings.build);
  if (const auto other = OtherCoordinator(context); other && claim_.needs.reproducible) {
    claim_.obstacle = absl::StrCat("execution.reproducible needs ", *other, ", and this one is of ",
                                   context.settings.build);
  }
  unprepared_.reset();
  timer_.Begin(learner_->tally().updates(), context.now);
  phase_ = Phase::kHolding;
}

void Training::Write(EventContext& context) {
  Checkpoint checkpoint = learner_->state();
  checkpoint.shards = held_;
  checkpoint.header.set_recoveries(status_.recoveries());
  checkpoint.header.set_closing(done() || (running_ && closing()));
  held_is_stored_ = false;
  timer_.StartWriting();
  context.effects.emplace_back(effect::WriteCheckpoint{status_.job_id(), std::move(checkpoint)});
}

void Training::Written(const absl::StatusOr<std::string>& parameters_sha256,
                       EventContext& context) {
  timer_.EndWriting(context.now);
  if (parameters_sha256.ok()) {
    if (timer_.update() > status_.checkpoint_update()) {
      strikes_ = 0;
      context.reschedule |= std::exchange(claim_.suspect, false);
    }
    held_is_stored_ = true;
    status_.set_checkpoint_update(timer_.update());
    status_.set_parameters_sha256(*parameters_sha256);
    status_.clear_warning();
    return;
  }
  const std::string problem = absl::StrCat("a checkpoint could not be saved: ",
                                           Printable(parameters_sha256.status().message()));
  if (!context.settings.wait_for_disk && phase_ == Phase::kHolding) return Fail(problem, context);
  if (!status_.has_warning()) Notice(problem, context);
  status_.set_warning(problem);
  retry_at_ = context.now + context.settings.retry_interval;
}

void Training::ReleaseWorkers(EventContext& context) {
  if (generation_) generation_->Release(context);
  generation_.reset();
}

void Training::Unload(Phase next, EventContext& context) {
  ReleaseWorkers(context);
  if (learner_) learner_->Describe(status_);
  learner_.reset();
  unprepared_.reset();
  code_ = {};
  held_.clear();
  phase_ = next;
  retry_at_ = {};
  context.reschedule = true;
  if (next == Phase::kIdle && !outcome_) {
    running_ = false;
    status_.clear_workers();
    status_.clear_slots();
    status_.clear_nccl_workers();
  }
}

void Training::End(v1::JobState outcome, EventContext& context) {
  outcome_ = outcome;
  Unload(Phase::kIdle, context);
}

void Training::Fail(std::string_view error, EventContext& context) {
  status_.set_error(Printable(error));
  End(v1::JOB_STATE_FAILED, context);
}

void Training::Notice(std::string_view text, EventContext& context) {
  context.effects.emplace_back(effect::Log{absl::StrCat("job ", status_.job_id(), ": ", text)});
  events_.emplace_back().set_notice(Printable(text));
}

}  // namespace eligo
