#include "server/training/generation.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "core/text.h"

namespace eligo {
namespace {

void SendRelease(WorkerId worker, const std::string& job_id, Turn& turn) {
  if (!turn.workers.contains(worker)) return;
  ToWorker envelope;
  envelope.message.mutable_release();
  turn.Send(worker, job_id, std::move(envelope));
}

absl::Status CheckAttachments(const ToCoordinator& answer, size_t count) {
  if (answer.attachments.size() == count) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("it has ", answer.attachments.size(), " attachments in place of ", count));
}

absl::Status CheckReport(const v1::RolloutReport& report, int64_t steps) {
  if (report.episodes_size() > kEpisodeWindow || report.episode_count() < report.episodes_size() ||
      report.episode_count() > steps) {
    return absl::InvalidArgumentError("it miscounts its episodes");
  }
  for (const v1::Episode& episode : report.episodes()) {
    if (!std::isfinite(episode.total_reward())) {
      return absl::InvalidArgumentError("an episode's return is not finite");
    }
  }
  return absl::OkStatus();
}

}  // namespace

Generation::Generation(std::string job_id, const Checkpoint& checkpoint, const Placement& placement,
                       std::vector<WorkerId> group, const Generation* previous, Turn& turn)
    : job_id_(std::move(job_id)),
      asynchronous_(checkpoint.header.spec().execution().max_staleness() > 0),
      shard_steps_(int64_t{checkpoint.header.spec().rollout().envs_per_shard()} *
                   checkpoint.header.spec().rollout().steps()),
      placement_(placement),
      owners_(DealShards(checkpoint.shards.size(), placement,
                         previous != nullptr ? previous->owners_ : std::span<const WorkerId>())),
      group_(std::move(group)),
      sum_(checkpoint.shards.size()),
      statistics_(checkpoint.shards.size()) {
  for (int shard = 0; shard < std::ssize(owners_); ++shard)
    seats_[owners_[shard]].shards.push_back(shard);
  for (auto& [worker, seat] : seats_) {
    seat.subtrees = Subtrees(seat.shards, owners_.size());
    seat.idle.assign(seat.shards.begin(), seat.shards.end());
    free_slots_.insert(free_slots_.end(), placement.at(worker), worker);

    ToWorker envelope;
    v1::Assign& assign = *envelope.message.mutable_assign();
    *assign.mutable_spec() = checkpoint.header.spec();
    *assign.mutable_blueprint() = checkpoint.header.blueprint();
    assign.set_slots(placement.at(worker));
    for (const int shard : seat.shards) {
      if (previous != nullptr && previous->owners_[shard] == worker) {
        assign.add_keep(shard);
      } else {
        assign.add_start(shard);
        envelope.attachments.push_back(checkpoint.shards[shard]);
      }
    }
    Ask(std::move(envelope), {worker, v1::WorkerMessage::kAssigned}, turn);
  }
  if (previous == nullptr) return;
  for (const auto& [worker, seat] : previous->seats_) {
    if (!seats_.contains(worker)) SendRelease(worker, job_id_, turn);
  }
}

void Generation::Ask(ToWorker envelope, const Request& request, Turn& turn) {
  requests_.emplace(turn.Send(request.worker, job_id_, std::move(envelope)), request);
}

bool Generation::FormGroup(Turn& turn) {
  if (group_.empty() || joining_) return true;
  ToWorker envelope;
  if (!group_id_) {
    envelope.message.mutable_open_group();
    Ask(std::move(envelope), {group_.front(), v1::WorkerMessage::kGroupOpened}, turn);
    return false;
  }
  v1::JoinGroup& join = *envelope.message.mutable_join_group();
  join.set_group_id(*group_id_);
  join.set_ranks(group_size());
  join.set_timeout_seconds(absl::ToDoubleSeconds(turn.settings.nccl_timeout));
  for (int rank = 0; rank < group_size(); ++rank) {
    join.set_rank(seats_.at(group_[rank]).rank = rank);
    Ask(envelope, {group_[rank], v1::WorkerMessage::kGroupJoined}, turn);
  }
  joining_ = true;
  return false;
}

void Generation::StartRounds(Learner& learner, Turn& turn) {
  Request request{.answer = v1::WorkerMessage::kGradients, .version = learner.tally().updates()};
  if (asynchronous_) {
    for (const WorkerId worker : free_slots_) {
      std::deque<int>& idle = seats_.at(worker).idle;
      request.worker = worker;
      request.shard = idle.front();
      request.measured = learner.TakePoint();
      idle.pop_front();
      StartRound(learner, {&request.shard, 1}, request, turn);
    }
    free_slots_.clear();
  } else if (quiet()) {
    request.measured = learner.TakePoint();
    for (const auto& [worker, seat] : seats_) {
      request.worker = worker;
      StartRound(learner, seat.shards, request, turn);
    }
  }
}

void Generation::StartRound(const Learner& learner, std::span<const int> shards,
                            const Request& request, Turn& turn) {
  ToWorker envelope;
  v1::Round& round = *envelope.message.mutable_round();
  round.mutable_shards()->Assign(shards.begin(), shards.end());
  round.set_steps(learner.tally().steps());
  round.set_measure_traces(request.measured);
  if (seats_.at(request.worker).rank <= 0) Attach(learner.state().weights, envelope.attachments);
  Ask(std::move(envelope), request, turn);
}

void Generation::AskForStates(Turn& turn) {
  states_.resize(owners_.size());
  for (const auto& [worker, seat] : seats_) {
    ToWorker envelope;
    envelope.message.mutable_save();
    Ask(std::move(envelope), {worker, v1::WorkerMessage::kSaved}, turn);
  }
}

void Generation::Release(Turn& turn) const {
  for (const auto& [worker, seat] : seats_) SendRelease(worker, job_id_, turn);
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
  const std::span<const int> shards = asynchronous_ ? std::span(&request.shard, 1) : seat.shards;
  const size_t sums = seat.rank > 0                     ? 0
                      : seat.rank == 0 || asynchronous_ ? 1
                                                        : seat.subtrees.size();
  const v1::RolloutReport& report = answer.message.gradients().report();
  ELIGO_RETURN_IF_ERROR(CheckAttachments(answer, sums + 2 * shards.size()));
  ELIGO_RETURN_IF_ERROR(CheckReport(report, shard_steps_ * shards.size()));

  for (size_t i = 0; i < sums; ++i) {
    ELIGO_ASSIGN_OR_RETURN(
        TensorList sum, TensorList::FromBuffer(layout.gradient, std::move(answer.attachments[i])));
    if (seat.rank == 0) {
      group_sum_ = std::move(sum);
    } else {
      ELIGO_RETURN_IF_ERROR(
          sum_.Add(asynchronous_ ? Subtree{request.shard} : seat.subtrees[i], std::move(sum)));
    }
  }
  for (size_t i = 0; i < shards.size(); ++i) {
    ELIGO_ASSIGN_OR_RETURN(
        statistics_[shards[i]],
        layout.ReadNormalizer(std::span(answer.attachments).subspan(sums + 2 * i, 2)));
  }
  MergeReport(report, report_);

  std::span<const Normalizer> statistics = statistics_;
  if (asynchronous_) {
    statistics = statistics.subspan(request.shard, 1);
    seat.idle.push_back(request.shard);
    free_slots_.push_back(request.worker);
  } else if (!quiet()) {
    return std::nullopt;
  }
  std::vector<TensorList> parts = sum_.Take();
  if (group_sum_) parts.push_back(*std::exchange(group_sum_, std::nullopt));
  ELIGO_ASSIGN_OR_RETURN(TensorList gradient, AddUp(std::move(parts)));
  return Batch{.gradient = std::move(gradient),
               .statistics = statistics,
               .report = std::exchange(report_, {}),
               .version = request.version,
               .measured = request.measured};
}

absl::Status Generation::AddStates(const Request& request, ToCoordinator answer, size_t max_bytes) {
  const std::vector<int>& shards = seats_.at(request.worker).shards;
  ELIGO_RETURN_IF_ERROR(CheckAttachments(answer, shards.size()));
  for (size_t i = 0; i < shards.size(); ++i) states_[shards[i]] = std::move(answer.attachments[i]);
  size_t bytes = 0;
  for (const Buffer& state : states_) bytes += state.size();
  if (bytes <= max_bytes) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("the shards' states pass the limit of ", FormatBytes(max_bytes)));
}

void Generation::Credit(const Request& last, bool applied, Roster& workers) const {
  const auto credit = [&](WorkerId id, int64_t count) {
    v1::Worker& worker = workers.at(id);
    if (applied) {
      worker.set_applied_gradients(worker.applied_gradients() + count);
    } else {
      worker.set_dropped_gradients(worker.dropped_gradients() + count);
    }
  };
  if (asynchronous_) return credit(last.worker, 1);
  for (const auto& [worker, seat] : seats_) credit(worker, std::ssize(seat.shards));
}

}  // namespace eligo
