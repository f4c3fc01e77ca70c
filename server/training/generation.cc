#include "server/training/generation.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/learning/learner_state.h"

namespace eligo {

void SendRelease(WorkerId worker, const std::string& job_id, EventContext& context) {
  if (!context.workers.contains(worker)) return;
  ToWorker envelope;
  envelope.message.mutable_release();
  context.Send(worker, job_id, std::move(envelope));
}

Generation::Generation(std::string job_id, const Checkpoint& checkpoint, const JobFiles& files,
                       const Placement& placement, Aggregation::Place place,
                       const Generation* previous, EventContext& context)
    : job_id_(std::move(job_id)),
      asynchronous_(checkpoint.header.spec().execution().max_staleness() > 0),
      keeps_replay_(KeepsReplay(checkpoint.header.blueprint())),
      place_(place),
      placement_(placement),
      owners_(DealShards(placement,
                         previous != nullptr ? previous->owners_ : std::span<const WorkerId>())),
      group_(place == Aggregation::Place::kGroup ? placement : Placement()),
      batch_(checkpoint.header.spec().rollout()) {
  for (int shard = 0; shard < std::ssize(owners_); ++shard)
    seats_[owners_[shard]].shards.push_back(shard);
  for (auto& [worker, seat] : seats_) {
    seat.idle.assign(seat.shards.begin(), seat.shards.end());
    free_slots_.insert(free_slots_.end(), placement.at(worker).slots, worker);

    ToWorker envelope;
    v1::Assign& assign = *envelope.message.mutable_assign();
    *assign.mutable_spec() = checkpoint.header.spec();
    *assign.mutable_blueprint() = checkpoint.header.blueprint();
    assign.set_slots(placement.at(worker).slots);
    for (const int shard : seat.shards) {
      if (previous != nullptr && previous->owners_[shard] == worker) {
        assign.add_keep(shard);
      } else {
        assign.add_start(shard);
        envelope.attachments.push_back(checkpoint.shards[shard]);
      }
    }
    for (const int shard : assign.start()) {
      if (!keeps_replay_) break;
      const std::vector<Buffer>& whole = checkpoint.replay.whole;
      envelope.attachments.push_back(whole.empty() ? Buffer() : whole[shard]);
    }
    AttachFiles(FilesOf(assign), files, envelope.attachments);
    Ask(std::move(envelope), {worker, v1::WorkerMessage::kAssigned}, context);
  }
  if (previous == nullptr) return;
  for (const auto& [worker, seat] : previous->seats_) {
    if (!seats_.contains(worker)) SendRelease(worker, job_id_, context);
  }
}

void Generation::Ask(ToWorker envelope, const Request& request, EventContext& context) {
  requests_.emplace(context.Send(request.worker, job_id_, std::move(envelope)), request);
}

bool Generation::FormGroup(EventContext& context) {
  return group_.Advance(context.settings.nccl_timeout, [&](WorkerId worker, ToWorker envelope,
                                                           v1::WorkerMessage::KindCase answer) {
    Ask(std::move(envelope), {worker, answer}, context);
  });
}

void Generation::StartRounds(const Learner& learner, absl::Duration time, int64_t until_update,
                             EventContext& context) {
  if (!asynchronous_ && !quiet()) return;
  if (place_ != Aggregation::Place::kCoordinator) {
    ToWorker envelope;
    v1::Train& train = *envelope.message.mutable_train();
    Checkpoint state = learner.state();
    state.best = {};
    Attach(state, *train.mutable_state(), envelope.attachments);
    train.set_seconds(absl::ToDoubleSeconds(time));
    train.set_until_update(until_update);
    if (group_.size() > 0) {
      for (const WorkerId owner : owners_) train.add_ranks(group_.RankOf(owner));
    }
    for (const auto& [worker, seat] : seats_) {
      Ask(envelope, {worker, v1::WorkerMessage::kTrained}, context);
    }
    return;
  }
  Request request{.answer = v1::WorkerMessage::kGradients,
                  .version = learner.tally().updates(),
                  .update = learner.cursor().Next()};
  if (asynchronous_) {
    for (const WorkerId worker : free_slots_) {
      std::deque<int>& idle = seats_.at(worker).idle;
      request.worker = worker;
      request.shard = idle.front();
      idle.pop_front();
      StartRound(learner, {&request.shard, 1}, request, context);
    }
    free_slots_.clear();
  } else {
    for (const auto& [worker, seat] : seats_) {
      request.worker = worker;
      StartRound(learner, seat.shards, request, context);
    }
  }
}

void Generation::StartRound(const Learner& learner, std::span<const int> shards,
                            const Request& request, EventContext& context) {
  ToWorker envelope;
  v1::Round& round = *envelope.message.mutable_round();
  round.mutable_shards()->Assign(shards.begin(), shards.end());
  round.set_steps(learner.tally().steps());
  round.set_stage(learner.tally().stage());
  round.set_epoch(request.update.epoch);
  round.set_minibatch(request.update.minibatch);
  Attach(learner.state().weights, envelope.attachments);
  Ask(std::move(envelope), request, context);
}

void Generation::AskForEvaluation(const Learner& learner, EventContext& context) {
  ToWorker envelope;
  *envelope.message.mutable_evaluate()->mutable_tally() = learner.tally();
  Attach(learner.state().weights, envelope.attachments);
  Ask(std::move(envelope), {evaluator(), v1::WorkerMessage::kEvaluated}, context);
}

void Generation::ForgetEvaluation() {
  std::erase_if(requests_, [](const auto& request) {
    return request.second.answer == v1::WorkerMessage::kEvaluated;
  });
}

void Generation::AskForStates(const v1::ReplayIndex& stored, int64_t update,
                              EventContext& context) {
  states_.resize(owners_.size());
  news_.resize(keeps_replay_ ? owners_.size() : 0);
  saving_update_ = update;
  replay_ = {stored};
  ToWorker envelope;
  v1::Save& save = *envelope.message.mutable_save();
  for (int shard = 0; shard < std::ssize(news_); ++shard) {
    save.add_replay_ends(ReplayEnd(stored, shard));
  }
  for (const auto& [worker, seat] : seats_) {
    Ask(envelope, {worker, v1::WorkerMessage::kSaved}, context);
  }
}

void Generation::Release(EventContext& context) const {
  for (const auto& [worker, seat] : seats_) SendRelease(worker, job_id_, context);
}

std::optional<Generation::Request> Generation::Match(WorkerId worker,
                                                     const v1::WorkerMessage& message) {
  const auto found = requests_.find(message.request());
  if (found == requests_.end() || found->second.worker != worker) return std::nullopt;
  return requests_.extract(found).mapped();
}

absl::StatusOr<std::optional<Batch>> Generation::AddGradients(const Request& request,
                                                              ToCoordinator answer,
                                                              const Layout& layout) {
  Seat& seat = seats_.at(request.worker);
  const auto shards =
      asynchronous_ ? std::span<const int>(&request.shard, 1) : std::span<const int>(seat.shards);
  ELIGO_RETURN_IF_ERROR(batch_.Add(shards, request.update.collects(), std::move(answer), layout));
  if (asynchronous_) {
    seat.idle.push_back(request.shard);
    free_slots_.push_back(request.worker);
  } else if (!quiet()) {
    return std::nullopt;
  }
  Batch batch = batch_.Take();
  batch.version = request.version;
  return batch;
}

absl::Status Generation::AddStates(const Request& request, ToCoordinator answer, size_t max_bytes) {
  const std::vector<int>& shards = seats_.at(request.worker).shards;
  ELIGO_RETURN_IF_ERROR(CheckCount(answer.attachments, (keeps_replay_ ? 2 : 1) * shards.size()));
  for (size_t i = 0; i < shards.size(); ++i) states_[shards[i]] = std::move(answer.attachments[i]);
  if (keeps_replay_) ELIGO_RETURN_IF_ERROR(AddReplayNews(shards, answer));
  size_t bytes = 0;
  for (const Buffer& state : states_) bytes += state.size();
  if (bytes <= max_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the shards' states pass the limit of ", FormatBytes(max_bytes)));
}

absl::Status Generation::AddReplayNews(std::span<const int> shards, const ToCoordinator& answer) {
  const auto& begins = answer.message.saved().replay_begins();
  if (begins.size() != std::ssize(shards)) {
    return absl::InvalidArgumentError("it does not say where each replay begins");
  }
  for (int i = 0; i < begins.size(); ++i) {
    news_[shards[i]] = {begins[i], answer.attachments[shards.size() + i]};
  }
  if (!quiet()) return absl::OkStatus();
  ELIGO_ASSIGN_OR_RETURN(replay_,
                         ExtendReplay(replay_.index, saving_update_, std::exchange(news_, {})));
  return absl::OkStatus();
}

void Generation::Credit(const Request& last, int64_t updates, Roster& workers) const {
  const auto credit = [&](WorkerId id, int64_t count) {
    v1::Worker& worker = workers.at(id);
    if (updates > 0) {
      worker.set_applied_gradients(worker.applied_gradients() + updates * count);
    } else {
      worker.set_dropped_gradients(worker.dropped_gradients() + count);
    }
  };
  if (asynchronous_) return credit(last.worker, 1);
  for (const auto& [worker, seat] : seats_) credit(worker, std::ssize(seat.shards));
}

}  // namespace eligo
