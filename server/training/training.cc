#include "server/training/training.h"

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace eligo {
namespace {

// After this many crashes, a job is kept apart from others like it.
constexpr int kSuspectStrikes = 2;

}  // namespace

Training::Training(const event::JobAdded& added, uint64_t number)
    : status_(added.job), claim_{.needs = added.needs, .number = number}, desired_(added.desired) {
  if (status_.state() == v1::JOB_STATE_RUNNING) {
    running_ = true;
    crash_ = "training had stopped without a last checkpoint";
    phase_ = Phase::kUnloaded;
  }
}

void Training::SetDesiredState(DesiredState desired, EventContext& context) {
  if (desired != desired_) desired_at_ = context.now;
  if (desired == DesiredState::kRun) claim_.refusals.clear();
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
  while (!outcome_ && (Step(context) || TakeDeferred(context))) {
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
      return Load(context);
    case Phase::kUnprepared:
      claim_.placement.empty() ? Unload(Phase::kIdle, context) : Prepare(context);
      return true;
    case Phase::kPreparing:
      if (claim_.placement.contains(preparer_)) return false;
      Unload(Phase::kIdle, context);
      return true;
    case Phase::kHolding:
      return Hold(context);
    case Phase::kAssigning:
      // No step has been taken since the checkpoint, so a slow start need not be waited for.
      if (claim_.placement.empty() && held_is_stored_) {
        Unload(Phase::kIdle, context);
        return true;
      }
      if (!generation_->quiet() || !generation_->FormGroup(context)) return false;
      status_.set_nccl_workers(generation_->group_size());
      if (status_.nccl_workers() > 0) learner_->MarkInexact("NCCL added its gradients");
      running_ = true;
      counted_until_ = context.now;
      phase_ = Phase::kRolling;
      return true;
    case Phase::kRolling:
      return update_ == nullptr && Roll(context);
    case Phase::kGathering:
      if (!generation_->quiet() || evaluation_unrecorded_) return false;
      held_ = generation_->TakeStates();
      phase_ = Phase::kHolding;
      Write(context);
      return true;
    case Phase::kLoading:
      break;
  }
  return false;
}

bool Training::Load(EventContext& context) {
  if (context.now < retry_at_) return false;
  if (claim_.footprint && !lease_.TakeInCoordinator(*claim_.footprint, context)) {
    if (!claim_.placement.empty()) return false;
    Unload(Phase::kIdle, context);
    return true;
  }
  context.effects.emplace_back(effect::LoadJob{status_.job_id()});
  turn_timer_ = TurnTimer(context.now);
  phase_ = Phase::kLoading;
  return true;
}

bool Training::Roll(EventContext& context) {
  if (turn_timer_.Over(claim_.turn, learner_->spec().checkpoint(), context.now) &&
      !claim_.placement.empty()) {
    claim_.turn.reset();
    context.reschedule = true;
  }
  if (learner_->evaluation_due()) {
    if (generation_->quiet()) generation_->AskForEvaluation(*learner_, context);
    return false;
  }
  const int64_t update = learner_->tally().updates();
  if (!learner_->cursor().at_boundary() ||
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
  // Only a job whose footprint has just become known can be short of memory here.
  const Footprint& footprint = claim_.footprint.value();
  if (!lease_.TakeInCoordinator(footprint, context) || (just_prepared_ && closing())) {
    if (just_prepared_) claim_.platform.reset();
    Unload(Phase::kIdle, context);
    return true;
  }
  if (std::exchange(just_prepared_, false)) Write(context);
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
  } else if (lease_.TakeOnWorkers(footprint, claim_.placement, context)) {
    Assign(context);
  } else {
    ReleaseWorkers(context);  // Two jobs that change places must not wait for each other.
    return false;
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
  for (const auto& [id, share] : claim_.placement) {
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
  generation_ = Generation(status_.job_id(), checkpoint, code_, claim_.placement,
                           aggregation_.ChooseGroup(learner_->spec().execution(),
                                                    checkpoint.weights.parameters.buffer().size(),
                                                    claim_.placement, context),
                           generation_ ? &*generation_ : nullptr, context);
  moved_ = false;
  status_.set_workers(static_cast<int>(claim_.placement.size()));
  status_.set_slots(SlotCount(claim_.placement));
  phase_ = Phase::kAssigning;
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
  return build.empty() ? "a coordinator that did not record its build"
                       : absl::StrCat("a coordinator of eligo ", Printable(build, 128));
}

std::optional<std::string> Training::TooLarge(const v1::Blueprint& blueprint,
                                              const Footprint& footprint,
                                              const EventContext& context) const {
  // The shards' states stay in memory when there is no room to spool them.
  const double bytes = std::max<double>(footprint.coordinator(),
                                        1.0 * blueprint.shard_state_bytes() * claim_.needs.shards);
  if (bytes <= context.settings.memory_bytes) return std::nullopt;
  return absl::StrCat("it needs ", FormatBytes(bytes),
                      " of the coordinator's memory, and the limit is ",
                      FormatBytes(context.settings.memory_bytes),
                      "; lower rollout.shards, rollout.envs_per_shard or the model's size");
}

void Training::Adopt(Checkpoint checkpoint, EventContext& context) {
  const Footprint footprint =
      Footprint::Of(unprepared_->spec, checkpoint.header.blueprint(), checkpoint.layout);
  // The workers were chosen before these were known.
  if (!claim_.platform || claim_.footprint != footprint) claim_.placement.clear();
  claim_.footprint = footprint;
  claim_.obstacle = TooLarge(checkpoint.header.blueprint(), footprint, context);
  claim_.platform = checkpoint.header.platform();
  context.reschedule = true;
  held_ = std::move(checkpoint.shards);
  learner_ =
      std::make_unique<Learner>(unprepared_->spec, std::move(checkpoint), context.settings.build);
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
  if (phase_ == Phase::kPreparing) SendRelease(preparer_, status_.job_id(), context);
  if (generation_) generation_->Release(context);
  generation_.reset();
  lease_.ReturnToWorkers(context);
}

void Training::Unload(Phase next, EventContext& context) {
  ReleaseWorkers(context);
  if (learner_) learner_->Describe(status_);
  learner_.reset();
  update_.reset();
  deferred_.clear();
  lease_.ReturnToCoordinator(context);
  just_prepared_ = false;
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
