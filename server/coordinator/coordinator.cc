#include "server/coordinator/coordinator.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/time/time.h"
#include "core/protocol/job_status.h"
#include "server/queue/scheduler.h"

namespace eligo {

std::vector<Effect> Coordinator::Handle(Event event, absl::Time now) {
  EventContext context{.settings = settings_,
                       .now = now,
                       .workers = members_.roster(),
                       .memory = memory_,
                       .last_request = last_request_};
  const bool flush = settings_.lock_step || std::holds_alternative<event::Tick>(event);
  std::visit([&](auto& news) { On(news, context); }, event);
  while (context.reschedule || !touched_.empty()) {
    if (std::exchange(context.reschedule, false)) Reschedule(0, context);
    // One that is advanced may give up slots, and nothing may act on a placement that is out of
    // date.
    while (!touched_.empty() && !context.reschedule) {
      const Age age = touched_.back();
      touched_.pop_back();
      Advance(age, flush, context);
    }
  }
  DismissDrained(context);
  return std::move(context.effects);
}

void Coordinator::On(event::JobAdded& event, EventContext& context) {
  const auto [entry, added] = ages_.emplace(event.job.job_id(), next_age_);
  if (!added) return;
  const Age age = next_age_++;
  Training& training =
      jobs_.emplace(age, Entry{entry->first, Training(event, age), Journal(event.job.state())})
          .first->second.training;
  training.claim().standing = queue_.StandingOf(event.job);
  ++unfinished_[event.job.owner()];
  if (halted_) training.Halt();
  touched_.push_back(age);
  if (!training.wants_slots()) return;
  // Nothing has changed for the jobs that wait already, but the room that they hold must stay so.
  queue_.Add(training.claim());
  Reschedule(room_is_held_ ? 0 : age, context);
}

void Coordinator::On(event::DesiredStateChanged& event, EventContext& context) {
  Entry* job = Touch(event.job_id);
  if (job == nullptr) return;
  job->training.SetDesiredState(event.desired, context);
  active_.insert(ages_.at(event.job_id));
}

void Coordinator::On(event::WorkerConnected& event, EventContext& context) {
  members_.Connect(event.worker, context.now);
}

void Coordinator::On(event::WorkerSaid& event, EventContext& context) {
  if (!members_.Hear(event.worker, context.now)) return;
  const v1::WorkerMessage& message = event.envelope.message;
  const auto worker = context.workers.find(event.worker);
  if (worker == context.workers.end()) {
    members_.Greet(event.worker, message.hello(), context);
  } else if (message.has_leave()) {
    worker->second.set_draining(true);
    context.reschedule |= draining_.insert(event.worker).second;
  } else if (Entry* job = Touch(message.job_id())) {
    job->training.Hear(event.worker, std::move(event.envelope), context);
  }
}

void Coordinator::On(event::WorkerHeard& event, EventContext& context) {
  members_.Hear(event.worker, context.now);
}

void Coordinator::On(event::WorkerLost& event, EventContext& context) {
  Lose(event.worker, event.reason, context);
}

void Coordinator::On(event::JobLoaded& event, EventContext& context) {
  if (Entry* job = Touch(event.job_id)) job->training.Loaded(std::move(event.stored), context);
}

void Coordinator::On(event::CheckpointWritten& event, EventContext& context) {
  if (Entry* job = Touch(event.job_id)) job->training.Written(event.parameters_sha256, context);
}

void Coordinator::On(event::Recorded& event, EventContext& context) {
  if (Entry* job = Touch(event.job_id)) job->journal.Recorded(event.status, job->training, context);
}

void Coordinator::On(event::Computed& event, EventContext& context) {
  if (Entry* job = Touch(event.job_id)) job->training.Computed(event.request, context);
}

void Coordinator::On(event::Acknowledged& event, EventContext& context) {
  if (Entry* job = Touch(event.job_id)) job->training.Acknowledged(context);
}

void Coordinator::On(event::Tick& /*event*/, EventContext& context) {
  for (const WorkerId worker : members_.Silent(context)) {
    const std::string reason =
        absl::StrCat("it said nothing for ", absl::FormatDuration(settings_.worker_timeout));
    Membership::Dismiss(worker, reason, /*permanent=*/false, context);
    Lose(worker, reason, context);
  }
  if (context.now >= next_retry_) RetryRefused(context);
  touched_.assign(active_.begin(), active_.end());
}

void Coordinator::On(event::Halt& /*event*/, EventContext& context) {
  halted_ = true;
  for (auto& [age, job] : jobs_) job.training.Halt();
  queue_.Clear();
  context.reschedule = true;
}

Coordinator::Entry* Coordinator::Touch(const std::string& job_id) {
  const auto found = ages_.find(job_id);
  if (found == ages_.end()) return nullptr;
  touched_.push_back(found->second);
  return &jobs_.at(found->second);
}

void Coordinator::Lose(WorkerId id, std::string_view reason, EventContext& context) {
  const auto member = context.workers.extract(id);
  members_.Forget(id);
  draining_.erase(id);
  if (member.empty()) return;
  const v1::Worker& worker = member.mapped();
  context.effects.emplace_back(
      effect::Log{absl::StrCat("worker ", worker.name(), " is gone: ", reason)});
  for (const Age age : refused_) jobs_.at(age).training.claim().refusals.erase(id);
  for (const Age age : active_) jobs_.at(age).training.Lose(worker, reason, context);
  context.reschedule = true;
}

void Coordinator::RetryRefused(EventContext& context) {
  next_retry_ = context.now + settings_.refusal_interval;
  for (const Age age : std::set(refused_)) {
    // One that runs is not stopped for the sake of a try.
    Claim& claim = jobs_.at(age).training.claim();
    if (!queue_.contains(claim)) continue;
    claim.refusals.clear();
    refused_.erase(age);
    retried_.insert(age);
    context.reschedule = true;
  }
}

void Coordinator::Reschedule(Age first, EventContext& context) {
  std::vector<Claim*> holders;
  for (const Age age : active_) {
    Training& training = jobs_.at(age).training;
    Claim& claim = training.claim();
    queue_.Remove(claim);
    if (training.wants_slots()) {
      holders.push_back(&claim);
    } else {
      claim.placement.clear();
      claim.turn.reset();
    }
  }
  room_is_held_ = false;
  for (const Claim* claim :
       ShareSlots(context.workers, settings_.memory_bytes, holders, queue_, first)) {
    if (!claim->placement.empty()) active_.insert(claim->number);
    room_is_held_ |= claim->holds_room;
  }
  for (const Age age : active_) jobs_.at(age).training.Placed();
  touched_.insert(touched_.end(), active_.rbegin(), active_.rend());
}

void Coordinator::Advance(Age age, bool flush, EventContext& context) {
  const auto found = jobs_.find(age);
  if (found == jobs_.end()) return;
  auto& [job_id, training, journal] = found->second;
  Claim& claim = training.claim();
  const v1::JobState before = journal.announced();
  training.Advance(context);
  journal.Follow(training, flush, context);

  if (training.state() != before) {
    const v1::Job status = training.Status();
    context.effects.emplace_back(
        effect::Log{absl::StrCat("job ", job_id, ": ", StateName(status.state()),
                                 status.has_error() ? ": " : "", status.error())});
    context.reschedule |= before == v1::JOB_STATE_RUNNING && !training.wants_slots();
    if (status.state() == v1::JOB_STATE_RUNNING || IsFinal(status.state())) {
      queue_.MarkServed(claim.standing);
    }
  }
  if (!claim.refusals.empty()) {
    refused_.insert(age);
    // The pause follows the last try, so that tries cannot keep younger jobs from their slots.
    if (retried_.erase(age) > 0) next_retry_ = context.now + settings_.refusal_interval;
  }
  if (training.wants_slots() && claim.placement.empty()) {
    queue_.Add(claim);
  } else {
    queue_.Remove(claim);
  }
  if (!claim.placement.empty() || !training.at_rest() || !journal.settled()) {
    active_.insert(age);
    return;
  }
  active_.erase(age);
  if (IsFinal(journal.stored())) {
    refused_.erase(age);
    retried_.erase(age);
    if (--unfinished_.at(training.owner()) == 0) unfinished_.erase(training.owner());
    ages_.erase(job_id);
    jobs_.erase(found);
  }
}

void Coordinator::DismissDrained(EventContext& context) {
  for (const WorkerId worker : std::set(draining_)) {
    if (std::ranges::any_of(active_,
                            [&](Age age) { return jobs_.at(age).training.Uses(worker); })) {
      continue;
    }
    Membership::Dismiss(worker, "", /*permanent=*/true, context);
    Lose(worker, "it asked to leave", context);
  }
}

std::optional<v1::Job> Coordinator::Status(const std::string& job_id) const {
  const auto age = ages_.find(job_id);
  if (age == ages_.end()) return std::nullopt;
  const auto& [id, training, journal] = jobs_.at(age->second);
  const Claim& claim = training.claim();
  v1::Job job = training.Status();
  // Nobody hears of a job's end before the disk has.
  if (IsFinal(job.state())) job.set_state(journal.stored());
  if (job.state() == v1::JOB_STATE_QUEUED) {
    job.set_waiting_reason(halted_ ? "the coordinator is shutting down"
                           : queue_.contains(claim)
                               ? claim.WaitingReason(members_.roster(), room_is_held_)
                               : kStartingReason);
  }
  if (job.state() == v1::JOB_STATE_RUNNING && !job.has_warning() &&
      job.slots() == claim.needs.shards) {
    int idle = 0;
    for (const v1::Worker& worker : Workers()) {
      if (!claim.Objection(worker)) idle += worker.slots() - worker.busy_slots();
    }
    if (idle > 0) job.set_warning(IdleThreadsWarning(claim.needs.shards, idle));
  }
  return job;
}

size_t Coordinator::UnfinishedJobsOf(const std::string& owner) const {
  return unfinished_.contains(owner) ? unfinished_.at(owner) : 0;
}

std::map<std::string, OwnerLoad> Coordinator::Owners() const {
  std::map<std::string, OwnerLoad> owners;
  for (const auto& [owner, jobs] : unfinished_) owners[owner].other_jobs = jobs;
  for (const Age age : active_) {
    const Training& training = jobs_.at(age).training;
    OwnerLoad& load = owners.at(training.owner());
    load.slots += SlotCount(training.claim().placement);
    if (training.state() != v1::JOB_STATE_RUNNING) continue;
    ++load.running_jobs;
    --load.other_jobs;
  }
  return owners;
}

std::vector<std::string> Coordinator::ActiveJobs() const {
  std::vector<std::string> ids;
  ids.reserve(active_.size());
  for (const Age age : active_) ids.push_back(jobs_.at(age).job_id);
  return ids;
}

std::vector<v1::Worker> Coordinator::Workers() const {
  Roster roster = members_.roster();
  for (const Age age : active_) {
    const Entry& job = jobs_.at(age);
    for (const auto& [id, share] : job.training.claim().placement) {
      v1::Worker& worker = roster.at(id);
      worker.set_busy_slots(worker.busy_slots() + share.slots);
      worker.add_job_ids(job.job_id);
    }
  }
  std::vector<v1::Worker> workers;
  for (auto& [id, worker] : roster) workers.push_back(std::move(worker));
  return workers;
}

}  // namespace eligo
