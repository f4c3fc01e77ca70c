#include "worker/assignment.h"

#include <mutex>
#include <optional>
#include <ranges>

#include "core/shard_sum.h"
#include "core/status_macros.h"

namespace eligo {
namespace {

class Start final : public ShardTask {
 public:
  Start(v1::Assign assign, std::vector<Buffer> states, const Assignment& assignment, Planner plan)
      : ShardTask(ShardsOf(assignment)),
        assign_(std::move(assign)),
        layout_(assignment.layout),
        plan_(std::move(plan)) {
    for (int i = 0; i < assign_.start_size(); ++i) states_[assign_.start(i)] = std::move(states[i]);
  }

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    if (shard != nullptr) return absl::OkStatus();
    ELIGO_ASSIGN_OR_RETURN(const std::shared_ptr<const Program> program, PlanOnce());
    const int index = shards()[position];
    ELIGO_ASSIGN_OR_RETURN(shard, program->StartShard(index, std::exchange(states_.at(index), {})));
    abandoned_ += shard->abandoned_episodes();
    return absl::OkStatus();
  }

  ToCoordinator Answer() override {
    ToCoordinator answer;
    answer.message.mutable_assigned()->set_abandoned_episodes(abandoned_);
    return answer;
  }

 private:
  absl::StatusOr<std::shared_ptr<const Program>> PlanOnce() {
    const std::scoped_lock lock(mutex_);
    if (program_ != nullptr) return program_;
    ELIGO_ASSIGN_OR_RETURN(std::shared_ptr<const Program> program, plan_(assign_.spec()));
    ELIGO_ASSIGN_OR_RETURN(const Layout mine, Layout::Of(assign_.spec(), program->blueprint()));
    if (mine != layout_) {
      return absl::FailedPreconditionError("it builds other tensors than the job began with");
    }
    if (program->blueprint().backend() != assign_.blueprint().backend()) {
      return absl::FailedPreconditionError(
          absl::StrCat("it would use the ", program->blueprint().backend(),
                       " backend, and the job began on ", assign_.blueprint().backend()));
    }
    return program_ = std::move(program);
  }

  const v1::Assign assign_;
  const Layout layout_;
  const Planner plan_;
  std::map<int, Buffer> states_;
  std::atomic<int> abandoned_ = 0;
  std::mutex mutex_;
  std::shared_ptr<const Program> program_;
};

class Round final : public ShardTask {
 public:
  Round(std::vector<int> shards, int job_shards, Snapshot snapshot)
      : ShardTask(std::move(shards)),
        snapshot_(std::move(snapshot)),
        results_(this->shards().size()),
        sum_(job_shards) {}

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    ELIGO_ASSIGN_OR_RETURN(results_[position], shard->Run(*snapshot_));
    // Added now, while it is in this core's cache, and so that few gradients exist at once.
    const std::scoped_lock lock(mutex_);
    return sum_.Add({shards()[position]}, std::move(results_[position]->gradient));
  }

  ToCoordinator Answer() override {
    snapshot_.reset();  // Within one process, the optimiser can then write the parameters in place.
    ToCoordinator answer;
    for (const TensorList& sum : sum_.Take()) answer.attachments.push_back(sum.buffer());
    v1::RolloutReport& report = *answer.message.mutable_gradients()->mutable_report();
    for (const std::optional<Rollout>& result : results_) {
      Attach(result->statistics, answer.attachments);
      MergeReport(result->report, report);
    }
    return answer;
  }

 private:
  std::optional<Snapshot> snapshot_;
  std::vector<std::optional<Rollout>> results_;
  std::mutex mutex_;
  ShardSum sum_;
};

class Save final : public ShardTask {
 public:
  explicit Save(std::vector<int> shards)
      : ShardTask(std::move(shards)), states_(this->shards().size()) {}

  absl::Status Run(size_t position, std::shared_ptr<Shard>& shard) override {
    ELIGO_ASSIGN_OR_RETURN(states_[position], shard->Save());
    return absl::OkStatus();
  }

  ToCoordinator Answer() override {
    ToCoordinator answer{.attachments = std::move(states_)};
    answer.message.mutable_saved();
    return answer;
  }

 private:
  std::vector<Buffer> states_;
};

}  // namespace

std::unique_ptr<ShardTask> StartTask(v1::Assign assign, std::vector<Buffer> states,
                                     const Assignment& assignment, Planner plan) {
  return std::make_unique<Start>(std::move(assign), std::move(states), assignment, std::move(plan));
}

std::unique_ptr<ShardTask> RoundTask(std::vector<int> shards, int job_shards, Snapshot snapshot) {
  return std::make_unique<Round>(std::move(shards), job_shards, std::move(snapshot));
}

std::unique_ptr<ShardTask> SaveTask(std::vector<int> shards) {
  return std::make_unique<Save>(std::move(shards));
}

std::vector<int> ShardsOf(const Assignment& assignment) {
  const auto keys = std::views::keys(assignment.shards);
  return {keys.begin(), keys.end()};
}

}  // namespace eligo
