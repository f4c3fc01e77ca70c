#include "worker/assignment.h"

#include <algorithm>
#include <mutex>
#include <numeric>
#include <optional>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/tensor/shard_sum.h"
#include "worker/phase_clock.h"

namespace eligo {
namespace {

// Fails if the job must not run on this worker's environment. Otherwise returns why its bits may
// differ here, or nothing.
absl::StatusOr<std::string> CompareTrials(const v1::Trial& mine, const v1::Assign& assign) {
  const v1::Trial& jobs = assign.blueprint().trial();
  if (!jobs.code_sha256().empty() && mine.code_sha256() != jobs.code_sha256()) {
    return absl::FailedPreconditionError(
        absl::StrCat("it has other code for the environment than the job began with",
                     mine.file().empty() ? "" : ": see ", mine.file()));
  }
  const auto [own, other] = std::ranges::mismatch(mine.step_hashes(), jobs.step_hashes());
  if (!mine.inexact_reason().empty() || own == mine.step_hashes().end() ||
      other == jobs.step_hashes().end()) {
    return mine.inexact_reason();
  }
  constexpr char kDiffers[] = "the environment gives other episodes than when the job began";
  if (assign.spec().execution().reproducible()) return absl::FailedPreconditionError(kDiffers);
  return kDiffers;
}

class Start final : public ShardTask {
 public:
  Start(v1::Assign assign, std::vector<Buffer> attachments, Assignment& assignment,
        Preparer prepare, Printer print)
      : ShardTask(ShardsOf(assignment)),
        assign_(std::move(assign)),
        assignment_(assignment),
        prepare_(std::move(prepare)),
        print_(std::move(print)) {
    for (int i = 0; i < assign_.start_size(); ++i)
      states_[assign_.start(i)] = std::move(attachments[i]);
    if (BringsCode(assign_)) code_ = std::move(attachments.back());
  }

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    if (shard != nullptr) return absl::OkStatus();
    ELIGO_ASSIGN_OR_RETURN(const std::shared_ptr<const PreparedJob> prepared, PrepareOnce());
    const int index = shards()[position];
    ELIGO_ASSIGN_OR_RETURN(shard,
                           prepared->StartShard(index, std::exchange(states_.at(index), {})));
    abandoned_ += shard->abandoned_episodes();
    return absl::OkStatus();
  }

  absl::StatusOr<ToCoordinator> Answer() override {
    ToCoordinator answer;
    answer.message.mutable_assigned()->set_abandoned_episodes(abandoned_);
    answer.message.mutable_assigned()->set_inexact_reason(inexact_reason_);
    return answer;
  }

 private:
  absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareOnce() {
    const std::scoped_lock lock(mutex_);
    if (prepared_) return assignment_.prepared;
    ELIGO_ASSIGN_OR_RETURN(std::shared_ptr<const PreparedJob> prepared,
                           prepare_(assign_.spec(), code_, print_));
    ELIGO_ASSIGN_OR_RETURN(const Layout mine, Layout::Of(assign_.spec(), prepared->blueprint()));
    if (mine != assignment_.layout) {
      return absl::FailedPreconditionError("it builds other tensors than the job began with");
    }
    ELIGO_ASSIGN_OR_RETURN(inexact_reason_, CompareTrials(prepared->blueprint().trial(), assign_));
    prepared_ = true;
    return assignment_.prepared = std::move(prepared);
  }

  const v1::Assign assign_;
  Assignment& assignment_;
  const Preparer prepare_;
  const Printer print_;
  std::map<int, Buffer> states_;
  Buffer code_;
  std::atomic<int> abandoned_ = 0;
  std::mutex mutex_;
  bool prepared_ = false;
  std::string inexact_reason_;
};

class Round final : public ShardTask {
 public:
  Round(const v1::Round& round, std::vector<Buffer> weights, const Assignment& assignment)
      : ShardTask({round.shards().begin(), round.shards().end()}),
        layout_(assignment.layout),
        group_(assignment.group.get()),
        weights_(std::move(weights)),
        snapshot_({.steps = round.steps(), .update = {round.epoch(), round.minibatch()}}),
        collects_(snapshot_->update.collects()),
        results_(shards().size()),
        sum_(assignment.job_shards) {}

  absl::Status Begin(size_t /*position*/, const std::shared_ptr<Shard>& shard) override {
    std::unique_lock lock(mutex_);
    if (!received_) received_ = ReceiveWeights();
    ELIGO_RETURN_IF_ERROR(*received_);
    lock.unlock();
    return shard->Begin(*snapshot_);
  }

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    ELIGO_ASSIGN_OR_RETURN(results_[position], shard->Run(*snapshot_));
    for (v1::Figure& figure : *results_[position]->report.mutable_figures())
      figure.set_shard(shards()[position]);
    // Added now, while it is in this core's cache, and so that few gradients exist at once.
    const std::scoped_lock lock(mutex_);
    return sum_.Add({shards()[position]}, std::move(results_[position]->gradient));
  }

  absl::StatusOr<ToCoordinator> Answer() override {
    snapshot_.reset();  // Within one process, the optimiser can then write the parameters in place.
    ToCoordinator answer;
    if (group_ == nullptr) {
      for (const TensorList& sum : sum_.Take()) answer.attachments.push_back(sum.buffer());
    } else {
      ELIGO_ASSIGN_OR_RETURN(TensorList sum, AddUp(sum_.Take()));
      ELIGO_RETURN_IF_ERROR(group_->Reduce(sum));
      if (group_->leads()) answer.attachments.push_back(sum.buffer());
    }
    v1::RolloutReport& report = *answer.message.mutable_gradients()->mutable_report();
    for (const std::optional<RoundResult>& result : results_) {
      if (collects_) Attach(result->statistics, answer.attachments);
      MergeReport(result->report, report);
    }
    return answer;
  }

 private:
  absl::Status ReceiveWeights() {
    std::vector<Buffer> buffers = std::move(weights_);
    if (group_ != nullptr && !group_->leads()) {
      buffers.clear();
      for (const size_t bytes : layout_.WeightBytes())
        buffers.push_back(Buffer::Uninitialized(bytes));
    } else {
      ELIGO_ASSIGN_OR_RETURN(snapshot_->weights, layout_.ReadWeights(buffers));
    }
    if (group_ == nullptr) return absl::OkStatus();
    PhaseClock::Enter(Phase::kWaiting);
    ELIGO_RETURN_IF_ERROR(group_->Broadcast(buffers));
    ELIGO_ASSIGN_OR_RETURN(snapshot_->weights, layout_.ReadWeights(buffers));
    return absl::OkStatus();
  }

  const Layout& layout_;
  Group* const group_;
  std::vector<Buffer> weights_;
  std::optional<absl::Status> received_;
  std::optional<Snapshot> snapshot_;
  const bool collects_;
  std::vector<std::optional<RoundResult>> results_;
  std::mutex mutex_;
  ShardSum sum_;
};

class Evaluate final : public ShardTask {
 public:
  Evaluate(Snapshot snapshot, const Assignment& assignment)
      : ShardTask({assignment.shards.begin()->first}),
        snapshot_(std::move(snapshot)),
        assignment_(assignment) {}

  absl::Status Run(size_t /*position*/, std::shared_ptr<Shard>& /*shard*/) override {
    if (assignment_.prepared == nullptr) return absl::AbortedError("the job has not started here");
    PhaseClock::Enter(Phase::kForward);
    ELIGO_ASSIGN_OR_RETURN(*answer_.message.mutable_evaluated()->mutable_evaluation(),
                           assignment_.prepared->Evaluate(snapshot_, assignment_.dropped));
    return absl::OkStatus();
  }

  absl::StatusOr<ToCoordinator> Answer() override { return std::move(answer_); }

 private:
  const Snapshot snapshot_;
  const Assignment& assignment_;
  ToCoordinator answer_;
};

class Save final : public ShardTask {
 public:
  explicit Save(std::vector<int> shards)
      : ShardTask(std::move(shards)), states_(this->shards().size()) {}

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    ELIGO_ASSIGN_OR_RETURN(states_[position], shard->Save(&spool_));
    return absl::OkStatus();
  }

  absl::StatusOr<ToCoordinator> Answer() override {
    ToCoordinator answer{.attachments = std::move(states_)};
    answer.message.mutable_saved();
    return answer;
  }

 private:
  Spool spool_;
  std::vector<Buffer> states_;
};

}  // namespace

std::unique_ptr<ShardTask> StartTask(v1::Assign assign, std::vector<Buffer> attachments,
                                     Assignment& assignment, Preparer prepare, Printer print) {
  return std::make_unique<Start>(std::move(assign), std::move(attachments), assignment,
                                 std::move(prepare), std::move(print));
}

std::unique_ptr<ShardTask> RoundTask(const v1::Round& round, std::vector<Buffer> weights,
                                     const Assignment& assignment) {
  return std::make_unique<Round>(round, std::move(weights), assignment);
}

std::unique_ptr<ShardTask> EvaluateTask(Snapshot snapshot, const Assignment& assignment) {
  return std::make_unique<Evaluate>(std::move(snapshot), assignment);
}

std::unique_ptr<ShardTask> SaveTask(std::vector<int> shards) {
  return std::make_unique<Save>(std::move(shards));
}

absl::StatusOr<ToCoordinator> OpenGroup(Collective& collective) {
  ToCoordinator answer;
  ELIGO_ASSIGN_OR_RETURN(*answer.message.mutable_group_opened()->mutable_group_id(),
                         collective.NewGroupId());
  return answer;
}

absl::StatusOr<ToCoordinator> JoinGroup(Collective& collective, const v1::JoinGroup& join,
                                        Assignment& assignment) {
  // No gradient is larger than the weights.
  const std::array sizes = assignment.layout.WeightBytes();
  ELIGO_ASSIGN_OR_RETURN(
      assignment.group,
      collective.Join({.id = join.group_id(),
                       .rank = join.rank(),
                       .ranks = join.ranks(),
                       .max_bytes = std::reduce(sizes.begin(), sizes.end()),
                       .timeout = std::chrono::duration<double>(join.timeout_seconds()),
                       .abandon = &assignment.dropped}));
  ToCoordinator answer;
  answer.message.mutable_group_joined();
  return answer;
}

std::vector<int> ShardsOf(const Assignment& assignment) {
  const auto keys = std::views::keys(assignment.shards);
  return {keys.begin(), keys.end()};
}

}  // namespace eligo
