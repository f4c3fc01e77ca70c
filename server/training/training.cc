#include "server/training/training.h"

#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace eligo {
namespace {

// After this many crashes, a job is kept apart from others like it.
constexpr int kSuspectStrikes = 2;
constexpr int kMaxWarnings = 16;

}  // namespace

Training::Training(const event::JobAdded& added, uint64_t number)
    : chronicle_(added.job),
      claim_{.needs = added.needs, .number = number},
      desired_(added.desired) {
  if (status().state() == v1::JOB_STATE_RUNNING) {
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

void Training::Placed() {
  if (session_) session_->Placed(claim_.placement);
}

bool Training::wants_slots() const {
  return desired_ == DesiredState::kRun && !halted_ && !outcome_ && !done();
}

bool Training::Uses(WorkerId worker) const {
  return preparation_ ? worker == preparation_->worker() : session_ && session_->Uses(worker);
}

v1::JobState Training::state() const {
  if (outcome_ && !timer_.writing()) return *outcome_;
  if (running_) return v1::JOB_STATE_RUNNING;
  return desired_ == DesiredState::kPause && phase_ == Phase::kIdle ? v1::JOB_STATE_PAUSED
                                                                    : v1::JOB_STATE_QUEUED;
}

v1::Job Training::Status() const {
  v1::Job job = chronicle_.status;
  job.set_state(state());
  if (learner() != nullptr) learner()->Describe(job);
  return job;
}

void Training::Advance(EventContext& context) {
  while (!outcome_ && (Step(context) || HearDeferred(context))) {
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
    case Phase::kPreparing:
      if (claim_.placement.contains(preparation_.value().worker())) return false;
      Unload(Phase::kIdle, context);
      return true;
    case Phase::kLoaded:
      return In(Session::Stage::kHolding) ? Hold(context) : Run(context);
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
  context.effects.emplace_back(effect::LoadJob{status().job_id()});
  turn_timer_ = TurnTimer(context.now);
  phase_ = Phase::kLoading;
  return true;
}

bool Training::Run(EventContext& context) {
  // No step has been taken since the checkpoint, so a slow start need not be waited for.
  if (In(Session::Stage::kAssigning) && claim_.placement.empty() && held_is_stored_) {
    Unload(Phase::kIdle, context);
    return true;
  }
  if (In(Session::Stage::kRolling) && learner() != nullptr &&
      turn_timer_.Over(claim_.turn, learner()->spec().checkpoint(), context.now) &&
      !claim_.placement.empty() && !session_->rounds().FinishingEpisodes(context.now)) {
    claim_.turn.reset();
    context.reschedule = true;
  }
  if (!session_->Advance(claim_, /*stopping=*/halted_ || desired_ != DesiredState::kRun, context))
    return false;
  running_ = true;
  if (In(Session::Stage::kHolding)) Write(context);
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
  if (!closing() && session_->Continue()) return true;
  if (closing() || !session_->CanAssign(claim_.placement)) {
    ReleaseWorkers(context);
    if (held_is_stored_) {
      done() ? End(v1::JOB_STATE_SUCCEEDED, context)
             : Unload(closing() ? Phase::kIdle : Phase::kUnloaded, context);
      return true;
    }
    if (!timer_.writing() && context.now >= retry_at_) Write(context);
    return false;
  }
  if (!lease_.TakeOnWorkers(footprint, claim_.placement, context)) {
    ReleaseWorkers(context);  // Two jobs that change places must not wait for each other.
    return false;
  }
  if (preparer_ && claim_.placement.contains(*preparer_)) preparer_.reset();
  ReleasePreparer(context);
  session_->Assign(claim_, aggregation_, context);
  return true;
}

void Training::Hear(WorkerId worker, ToCoordinator envelope, EventContext& context) {
  if (session_)
    return Suffer(session_->rounds().Hear(worker, std::move(envelope), context), context);
  if (preparation_ && preparation_->Awaits(worker, envelope.message))
    TakePrepared(envelope, context);
}

bool Training::HearDeferred(EventContext& context) {
  auto answer = session_ ? session_->rounds().TakeDeferred() : std::nullopt;
  if (answer) Hear(answer->first, std::move(answer->second), context);
  return answer.has_value();
}

void Training::Computed(uint64_t request, EventContext& context) {
  if (session_) Suffer(session_->rounds().Computed(request, context), context);
}

void Training::Acknowledged(EventContext& context) {
  // The wait is no time spent training.
  if (--chronicle_.unacknowledged == 0 && session_) session_->rounds().StartClock(context.now);
}

void Training::TakePrepared(const ToCoordinator& answer, EventContext& context) {
  std::variant<StoredJob, Setback> result = preparation_.value().Finish(answer, context);
  if (auto* setback = std::get_if<Setback>(&result)) return Suffer(std::move(*setback), context);
  preparation_.reset();
  const int unsaid = claim_.footprint ? 0 : kMaxWarnings;  // It may have been prepared before.
  for (const std::string& warning :
       answer.message.prepared().blueprint().warnings() | std::views::take(unsaid)) {
    chronicle_.Notice(warning, context);
  }
  Adopt(std::get<StoredJob>(std::move(result)), context);
  just_prepared_ = true;
}

void Training::Suffer(std::optional<Setback> setback, EventContext& context) {
  if (!setback) return;
  auto& [cause, reason, worker] = *setback;
  if (cause == Setback::Cause::kJob ||
      (cause == Setback::Cause::kMemory && strikes_ + 1 >= context.settings.max_crashes)) {
    return Fail(reason, context);
  }
  if (cause == Setback::Cause::kMemory) return Crash(std::move(reason), context);
  const std::string who = absl::StrCat("worker ", context.workers.at(worker).name());
  if (cause == Setback::Cause::kGroup && session_ &&
      session_->rounds().generation.value().group_size() > 0) {
    return LoseGroup(absl::StrCat(who, ": ", reason), context);
  }
  chronicle_.NoticeOnce(absl::StrCat(who, " cannot run it: ", reason), context);
  claim_.refusals[worker] = std::move(reason);
  Unload(Phase::kUnloaded, context);
}

void Training::LoseGroup(std::string_view reason, EventContext& context) {
  const bool formed = !In(Session::Stage::kAssigning);
  std::string what =
      absl::StrCat("its NCCL group ", formed ? "broke" : "could not form", ": ", reason);
  if (aggregation_.GiveUp(formed)) {
    if (claim_.needs.nccl) return Fail(what, context);
    chronicle_.Notice(absl::StrCat("going on over gRPC, since ", what), context);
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
    status().set_warning(Printable(stored.status().message()));
    retry_at_ = context.now + context.settings.retry_interval;
    phase_ = Phase::kUnloaded;
    return;
  }
  if (!stored.ok()) return Fail(stored.status().message(), context);
  status().clear_warning();
  for (const std::string& notice : stored->notices) chronicle_.Notice(notice, context);

  const int64_t updates_before = status().updates();
  const std::string crash = std::exchange(crash_, {});
  if (stored->checkpoint) {
    status().set_parameters_sha256(stored->parameters_sha256);
    Adopt(*std::move(stored), context);
    status().set_checkpoint_update(learner()->tally().updates());
    // The last checkpoint is written again, since a crash may have kept its policy from the disk.
    held_is_stored_ = !done();
  } else if (claim_.placement.empty()) {
    Unload(Phase::kIdle, context);
  } else {
    preparation_.emplace(status().job_id(), *std::move(stored), claim_.placement.begin()->first,
                         context);
    preparer_ = preparation_->worker();
    phase_ = Phase::kPreparing;
  }
  const v1::Tally& tally = session_ ? learner()->tally() : v1::Tally::default_instance();
  if (crash.empty() && tally.updates() >= updates_before) return;
  if (!crash.empty()) status().set_recoveries(status().recoveries() + 1);
  v1::Recovery& recovery = *chronicle_.events.emplace_back().mutable_recovery();
  recovery.set_updates(tally.updates());
  recovery.set_steps(tally.steps());
  recovery.set_reason(crash.empty() ? "what came after it was not saved" : crash);
  chronicle_.Log(absl::StrCat("back at update ", tally.updates(), ": ", recovery.reason()),
                 context);
}

void Training::Adopt(StoredJob job, EventContext& context) {
  const Checkpoint& checkpoint = job.checkpoint.value();
  const v1::Blueprint& blueprint = checkpoint.header.blueprint();
  const Footprint footprint = Footprint::Of(job.spec, blueprint, checkpoint.layout);
  // The workers were chosen before these were known.
  if (!claim_.platform || claim_.footprint != footprint) claim_.placement.clear();
  claim_.footprint = footprint;
  claim_.obstacle = TooLarge(job.spec, blueprint, checkpoint.layout, context.settings);
  claim_.platform = checkpoint.header.platform();
  // Asynchronous shards do not wait for each other's trips, and `nccl` asks for several workers.
  if (!context.settings.always_spread && !claim_.needs.nccl &&
      job.spec.execution().max_staleness() == 0) {
    claim_.reach = claim_.reach.value_or(Reach());
  }
  context.reschedule = true;
  session_ = std::make_unique<Session>(std::move(job), chronicle_, pace_, timer_, context);
  if (const auto other = session_->OtherCoordinator(context); other && claim_.needs.reproducible) {
    claim_.obstacle = absl::StrCat("execution.reproducible needs ", *other, ", and this one is of ",
                                   context.settings.build, kStrandedAdvice);
  }
  phase_ = Phase::kLoaded;
}

void Training::Write(EventContext& context) {
  Checkpoint checkpoint = session_->Held();
  checkpoint.header.set_recoveries(status().recoveries());
  checkpoint.header.set_closing(done() || (running_ && closing()));
  held_is_stored_ = false;
  timer_.StartWriting();
  context.effects.emplace_back(effect::WriteCheckpoint{status().job_id(), std::move(checkpoint)});
}

void Training::Written(const absl::StatusOr<std::string>& parameters_sha256,
                       EventContext& context) {
  timer_.EndWriting(context.now);
  if (parameters_sha256.ok()) {
    if (timer_.update() > status().checkpoint_update()) {
      strikes_ = 0;
      context.reschedule |= std::exchange(claim_.suspect, false);
    }
    held_is_stored_ = true;
    if (session_) session_->Stored();
    status().set_checkpoint_update(timer_.update());
    status().set_parameters_sha256(*parameters_sha256);
    status().clear_warning();
    return;
  }
  if (absl::IsFailedPrecondition(parameters_sha256.status()) && timer_.update() == 0 && !outcome_) {
    return Fail(parameters_sha256.status().message(), context);  // Its disk is too small for it.
  }
  const std::string problem = absl::StrCat("a checkpoint could not be saved: ",
                                           Printable(parameters_sha256.status().message()));
  if (!context.settings.wait_for_disk && In(Session::Stage::kHolding))
    return Fail(problem, context);
  if (!status().has_warning()) chronicle_.Notice(problem, context);
  status().set_warning(problem);
  retry_at_ = context.now + context.settings.retry_interval;
}

void Training::ReleasePreparer(EventContext& context) {
  if (preparer_) SendRelease(*std::exchange(preparer_, std::nullopt), status().job_id(), context);
}

void Training::ReleaseWorkers(EventContext& context) {
  ReleasePreparer(context);
  if (session_) session_->ReleaseWorkers(context);
  lease_.ReturnToWorkers(context);
}

void Training::Unload(Phase next, EventContext& context) {
  ReleaseWorkers(context);
  if (learner() != nullptr) learner()->Describe(status());
  session_.reset();
  preparation_.reset();
  lease_.ReturnToCoordinator(context);
  just_prepared_ = false;
  phase_ = next;
  retry_at_ = {};
  context.reschedule = true;
  if (next == Phase::kIdle && !outcome_) {
    running_ = false;
    status().clear_workers();
    status().clear_slots();
    status().clear_nccl_workers();
  }
}

void Training::End(v1::JobState outcome, EventContext& context) {
  outcome_ = outcome;
  Unload(Phase::kIdle, context);
}

void Training::Fail(std::string_view error, EventContext& context) {
  status().set_error(Printable(error));
  End(v1::JOB_STATE_FAILED, context);
}

}  // namespace eligo
