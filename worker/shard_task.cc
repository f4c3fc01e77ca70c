#include "worker/shard_task.h"

#include <mutex>
#include <optional>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/protocol/trials.h"
#include "core/tensor/shard_sum.h"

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
  if (!ShowOtherEpisodes(mine, jobs)) return mine.inexact_reason();
  if (assign.spec().execution().reproducible())
    return absl::FailedPreconditionError(kOtherEpisodes);
  return std::string(kOtherEpisodes);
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
    for (int i = 0; i < assign_.start_size(); ++i) {
      Saved& saved = saved_[assign_.start(i)] = {std::move(attachments[i])};
      if (KeepsReplay(assign_.blueprint())) {
        saved.replay = std::move(attachments[assign_.start_size() + i]);
      }
    }
    files_ = AttachedFiles(FilesOf(assign_), attachments);
  }

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    if (shard != nullptr) return absl::OkStatus();
    ELIGO_ASSIGN_OR_RETURN(const std::shared_ptr<const PreparedJob> prepared, PrepareOnce());
    const int index = shards()[position];
    const Saved saved = std::exchange(saved_.at(index), {});
    ELIGO_ASSIGN_OR_RETURN(shard, prepared->StartShard(index, saved.state));
    ELIGO_RETURN_IF_ERROR(
        Annotate(shard->RestoreReplay(saved.replay), absl::StrCat("shard ", index)));
    abandoned_ += shard->abandoned_episodes();
    return absl::OkStatus();
  }

  absl::StatusOr<Sequel> Finish() override {
    ToCoordinator answer;
    answer.message.mutable_assigned()->set_abandoned_episodes(abandoned_);
    answer.message.mutable_assigned()->set_inexact_reason(inexact_reason_);
    return answer;
  }

 private:
  struct Saved {
    Buffer state;
    Buffer replay;
  };

  absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareOnce() {
    const std::scoped_lock lock(mutex_);
    if (prepared_) return assignment_.prepared;
    ELIGO_ASSIGN_OR_RETURN(std::shared_ptr<const PreparedJob> prepared,
                           prepare_(assign_.spec(), files_, print_));
    ELIGO_ASSIGN_OR_RETURN(const Layout mine, Layout::Of(assign_.spec(), prepared->blueprint()));
    if (mine != assignment_.layout ||
        prepared->blueprint().replay_step_bytes() != assign_.blueprint().replay_step_bytes()) {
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
  std::map<int, Saved> saved_;
  JobFiles files_;
  std::atomic<int> abandoned_ = 0;
  std::mutex mutex_;
  bool prepared_ = false;
  std::string inexact_reason_;
};

class Gradient final : public ShardTask {
 public:
  Gradient(std::vector<int> shards, Snapshot snapshot, int job_shards,
           absl::AnyInvocable<absl::StatusOr<Sequel>(ToCoordinator)> then)
      : ShardTask(std::move(shards)),
        snapshot_(std::move(snapshot)),
        then_(std::move(then)),
        results_(this->shards().size()),
        sum_(job_shards) {}

  absl::Status Begin(size_t /*position*/, const std::shared_ptr<Shard>& shard) override {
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

  absl::StatusOr<Sequel> Finish() override {
    const bool collected = snapshot_->update.collects();
    snapshot_.reset();  // The optimiser can then write the parameters in place.
    ToCoordinator answer;
    for (const TensorList& sum : sum_.Take()) answer.attachments.push_back(sum.buffer());
    v1::RolloutReport& report = *answer.message.mutable_gradients()->mutable_report();
    for (std::optional<RoundResult>& result : results_) {
      if (collected) Attach(result->statistics, answer.attachments);
      MergeReport(std::move(result->report), report);
    }
    return then_(std::move(answer));
  }

 private:
  std::optional<Snapshot> snapshot_;
  absl::AnyInvocable<absl::StatusOr<Sequel>(ToCoordinator)> then_;
  std::vector<std::optional<RoundResult>> results_;
  std::mutex mutex_;
  ShardSum sum_;
};

class Call final : public ShardTask {
 public:
  Call(int shard, absl::AnyInvocable<absl::StatusOr<Sequel>()> work)
      : ShardTask({shard}), work_(std::move(work)) {}

  absl::StatusOr<Sequel> Finish() override { return work_(); }

 private:
  absl::AnyInvocable<absl::StatusOr<Sequel>()> work_;
};

class Save final : public ShardTask {
 public:
  Save(std::vector<int> shards, const v1::Save& save)
      : ShardTask(std::move(shards)),
        replay_ends_(save.replay_ends().begin(), save.replay_ends().end()),
        states_(this->shards().size()),
        news_(replay_ends_.empty() ? 0 : states_.size()) {}

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    ELIGO_ASSIGN_OR_RETURN(states_[position], shard->Save(&spool_));
    if (const int index = shards()[position]; index < std::ssize(replay_ends_)) {
      news_[position] = shard->SaveReplay(replay_ends_[index], spool_);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Sequel> Finish() override {
    ToCoordinator answer{.attachments = std::move(states_)};
    v1::Saved& saved = *answer.message.mutable_saved();
    for (ReplayNews& news : news_) {
      saved.add_replay_begins(news.begin);
      answer.attachments.push_back(std::move(news.bytes));
    }
    return answer;
  }

 private:
  const std::vector<int64_t> replay_ends_;  // By the job's shard.
  Spool spool_;
  std::vector<Buffer> states_;
  std::vector<ReplayNews> news_;
};

}  // namespace

std::unique_ptr<ShardTask> StartTask(v1::Assign assign, std::vector<Buffer> attachments,
                                     Assignment& assignment, Preparer prepare, Printer print) {
  return std::make_unique<Start>(std::move(assign), std::move(attachments), assignment,
                                 std::move(prepare), std::move(print));
}

std::unique_ptr<ShardTask> GradientTask(
    std::vector<int> shards, Snapshot snapshot, const Assignment& assignment,
    absl::AnyInvocable<absl::StatusOr<Sequel>(ToCoordinator)> then) {
  return std::make_unique<Gradient>(std::move(shards), std::move(snapshot),
                                    assignment.job.spec().rollout().shards(), std::move(then));
}

std::unique_ptr<ShardTask> CallTask(const Assignment& assignment,
                                    absl::AnyInvocable<absl::StatusOr<Sequel>()> work) {
  return std::make_unique<Call>(assignment.shards.begin()->first, std::move(work));
}

std::unique_ptr<ShardTask> SaveTask(std::vector<int> shards, const v1::Save& save) {
  return std::make_unique<Save>(std::move(shards), save);
}

}  // namespace eligo
