#include "server/training/session.h"

#include "absl/strings/str_cat.h"
#include "core/base/text.h"

namespace eligo {
namespace {

JobFiles ForShards(const StoredJob& job) {
  JobFiles files;
  for (const JobFileKind& kind : FilesOf(job.spec, /*only_for_shards=*/true)) {
    files[kind.file] = job.files[kind.file];
  }
  return files;
}

}  // namespace

Session::Session(StoredJob job, Chronicle& chronicle, Pace& pace, CheckpointTimer& timer,
                 const EventContext& context)
    : chronicle_(chronicle),
      pace_(pace),
      timer_(timer),
      files_(ForShards(job)),
      held_(std::move(job.checkpoint.value().shards)),
      replay_(std::move(job.checkpoint.value().replay)),
      stored_replay_(replay_.index),
      rounds_(
          std::make_unique<Learner>(job.spec, *std::move(job.checkpoint), context.settings.build),
          chronicle, pace),
      held_steps_(rounds_.learner()->tally().steps()) {
  timer_.Begin(rounds_.learner()->tally().updates(), context.now);
}

bool Session::Uses(WorkerId worker) const {
  return rounds_.generation && rounds_.generation->placement().contains(worker);
}

std::optional<std::string> Session::OtherCoordinator(const EventContext& context) const {
  const std::string& build = rounds_.learner()->state().header.coordinator_build();
  if (build == context.settings.build) return std::nullopt;
  return build.empty() ? "a coordinator that did not record its build"
                       : absl::StrCat("a coordinator of eligo ", Printable(build, 128));
}

void Session::Placed(const Placement& placement) {
  moved_ = rounds_.generation && rounds_.generation->placement() != placement;
}

bool Session::Advance(Claim& claim, bool stopping, EventContext& context) {
  if (stage_ == Stage::kHolding || rounds_.learner() == nullptr) return false;
  Generation& generation = rounds_.generation.value();
  if (stage_ == Stage::kRolling) return Roll(claim, stopping, context);
  if (!generation.quiet()) return false;
  if (stage_ == Stage::kAssigning) {
    if (!generation.FormGroup(context)) return false;
    chronicle_.status.set_nccl_workers(generation.group_size());
    pace_.Begin(generation.placement(), context.now - assigned_at_, would_group_);
    rounds_.StartClock(context.now);
    stage_ = Stage::kRolling;
    return true;
  }
  if (chronicle_.evaluation_unrecorded) return false;
  held_ = generation.TakeStates();
  replay_ = generation.TakeReplay();
  stage_ = Stage::kHolding;
  return true;
}

bool Session::Roll(Claim& claim, bool stopping, EventContext& context) {
  const Learner& learner = *rounds_.learner();
  Generation& generation = rounds_.generation.value();
  if (context.settings.lock_step && chronicle_.unacknowledged > 0 && !moved_) return false;
  if (learner.evaluation_due()) {
    // An evaluation may be long, and stays due in a checkpoint. A job that only gives way to
    // another finishes it, or else it might never get past it.
    if (!moved_ || !(stopping || context.workers.at(generation.evaluator()).draining())) {
      if (generation.quiet()) generation.AskForEvaluation(learner, context);
      return false;
    }
    generation.ForgetEvaluation();
  }
  const v1::JobSpec& spec = learner.spec();
  const int64_t update = learner.tally().updates();
  const bool between = learner.cursor().at_boundary();
  if (between && claim.reach && !rounds_.FinishingEpisodes(context.now)) {
    const Reach before = *claim.reach;
    pace_.Judge(spec.stop().steps() - learner.tally().steps(), 3 * context.settings.shortest_round,
                context.now, *claim.reach);
    // It is then advanced again, with its new placement.
    if (*claim.reach != before) {
      context.reschedule = true;
      return false;
    }
  }
  if (!between || (!done() && !moved_ && !CheckpointDue(context))) {
    rounds_.Start(timer_.NextUpdate(spec.checkpoint()), context);
    return false;
  }
  if (!generation.quiet() || timer_.writing()) return false;
  timer_.Begin(update, context.now);
  held_steps_ = learner.tally().steps();
  generation.AskForStates(stored_replay_, update, context);
  stage_ = Stage::kGathering;
  return true;
}

bool Session::CheckpointDue(const EventContext& context) const {
  const Learner& learner = *rounds_.learner();
  // What is new of a replay comes as one message, which may not be larger than the server's memory.
  const double unsaved = 1.0 * learner.state().header.blueprint().replay_step_bytes() *
                         (learner.tally().steps() - held_steps_);
  return 4 * unsaved > context.settings.memory_bytes ||
         timer_.Due(learner.spec().checkpoint(), learner.tally().updates(), context.now);
}

Checkpoint Session::Held() const {
  Checkpoint checkpoint = rounds_.learner()->state();
  checkpoint.shards = held_;
  checkpoint.replay = replay_;
  return checkpoint;
}

void Session::LetGo() {
  held_ = {};
  replay_ = {replay_.index};
}

bool Session::Continue() {
  if (!rounds_.generation || moved_) return false;
  LetGo();
  stage_ = Stage::kRolling;
  return true;
}

bool Session::CanAssign(const Placement& placement) const {
  return replay_.index.pieces().empty() || !replay_.whole.empty() ||
         (rounds_.generation && rounds_.generation->KeepsShardsUnder(placement));
}

void Session::Assign(const Claim& claim, Aggregation& aggregation, EventContext& context) {
  Learner& learner = *rounds_.learner();
  for (const auto& [id, share] : claim.placement) {
    const v1::Platform& platform = context.workers.at(id).platform();
    if (SamePlatform(platform, claim.platform.value())) continue;
    learner.MarkInexact(absl::StrCat("it began with eligo ", Describe(*claim.platform),
                                     ", and went on with ", Describe(platform)));
  }
  if (const std::optional<std::string> other = OtherCoordinator(context)) {
    learner.MarkInexact(absl::StrCat("it began with ", *other, ", and went on with one of ",
                                     context.settings.build));
  }
  const auto [place, would_group] =
      aggregation.Choose(learner.spec().execution(), learner.state().layout.parameters.bytes(),
                         claim.placement, context);
  if (claim.needs.nccl && place != Aggregation::Place::kGroup) {
    chronicle_.NoticeOnce("going on over gRPC, since a worker is of another build than the server",
                          context);
  }
  would_group_ = would_group;
  std::optional<Generation>& generation = rounds_.generation;
  generation = Generation(chronicle_.status.job_id(), Held(), files_, claim.placement, place,
                          generation ? &*generation : nullptr, context);
  LetGo();
  moved_ = false;
  assigned_at_ = context.now;
  chronicle_.status.set_workers(static_cast<int>(claim.placement.size()));
  chronicle_.status.set_slots(SlotCount(claim.placement));
  stage_ = Stage::kAssigning;
}

void Session::ReleaseWorkers(EventContext& context) {
  if (rounds_.generation) rounds_.generation->Release(context);
  rounds_.generation.reset();
}

}  // namespace eligo
