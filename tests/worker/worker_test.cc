#include "worker/worker.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/server/simulation/cluster.h"
#include "tests/support/queue_executor.h"
#include "tests/support/toy_job.h"

namespace eligo {
namespace {

class CountedShard final : public Shard {
 public:
  explicit CountedShard(int& alive) : alive_(alive) { ++alive_; }
  CountedShard(const CountedShard&) = delete;
  ~CountedShard() override { --alive_; }

  absl::StatusOr<RoundResult> Run(const Snapshot& /*snapshot*/) override { return RoundResult(); }
  absl::StatusOr<Buffer> Save(Spool* /*spool*/) const override { return Buffer(); }
  int abandoned_episodes() const override { return 0; }

 private:
  int& alive_;
};

class CountingJob final : public PreparedJob {
 public:
  CountingJob(std::shared_ptr<const PreparedJob> toy, int& alive)
      : toy_(std::move(toy)), alive_(alive) {}

  const v1::Blueprint& blueprint() const override { return toy_->blueprint(); }
  absl::StatusOr<Weights> InitialWeights(const JobFiles& files) const override {
    return toy_->InitialWeights(files);
  }
  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int /*index*/,
                                                    const Buffer& /*state*/) const override {
    return std::make_unique<CountedShard>(alive_);
  }
  absl::StatusOr<v1::Evaluation> Evaluate(const Snapshot& snapshot, const EvaluationPlan& plan,
                                          const std::atomic<bool>& dropped) const override {
    return toy_->Evaluate(snapshot, plan, dropped);
  }

 private:
  const std::shared_ptr<const PreparedJob> toy_;
  int& alive_;
};

// Destroying a GPU's shard may wait for another job's kernel, which the thread that reads the
// coordinator's messages must never do.
class ShardTeardown : public testing::Test {
 protected:
  void SetUp() override {
    Assign({}, {0, 1, 2});
    executor_.RunAll();
    ASSERT_TRUE(answer_.has_assigned()) << answer_.DebugString();
    ASSERT_EQ(alive_, 3);
  }

  void Assign(const std::vector<int>& keep, const std::vector<int>& start, int slots = 1) {
    ToWorker request;
    v1::Assign& assign = *request.message.mutable_assign();
    *assign.mutable_spec() = spec_;
    *assign.mutable_blueprint() = prepared_->blueprint();
    assign.set_slots(slots);
    assign.mutable_keep()->Assign(keep.begin(), keep.end());
    assign.mutable_start()->Assign(start.begin(), start.end());
    request.attachments.resize(start.size());
    Send(request);
  }

  void Send(ToWorker& request) {
    request.message.set_request(++requests_);
    worker_.Receive(request);
  }

  void ExpectALaneToLeave(int shards) {
    EXPECT_EQ(alive_, 3);
    executor_.RunAll();
    EXPECT_EQ(alive_, shards);
  }

  int alive_ = 0;
  uint64_t requests_ = 0;
  const v1::JobSpec spec_ = simulation::ToyJob(3, 1);
  const std::shared_ptr<const PreparedJob> prepared_ =
      std::make_shared<CountingJob>(ToyPreparer(8)(spec_, {}, {}).value(), alive_);
  v1::WorkerMessage answer_;
  QueueExecutor executor_;
  Worker worker_{{.memory_bytes = 1 << 30, .prepare = [this](const auto&...) { return prepared_; }},
                 executor_,
                 [this](const ToCoordinator& envelope) { answer_ = envelope.message; }};
};

TEST_F(ShardTeardown, IsLeftToALaneOnARelease) {
  ToWorker request;
  request.message.mutable_release();
  Send(request);
  ExpectALaneToLeave(0);
}

TEST_F(ShardTeardown, IsLeftToALaneWhenShardsMoveAway) {
  Assign({1}, {});
  ExpectALaneToLeave(1);
}

TEST_F(ShardTeardown, IsLeftToALaneWhenAnAssignIsRefused) {
  Assign({0, 1}, {}, /*slots=*/0);
  ExpectALaneToLeave(0);
  EXPECT_TRUE(answer_.has_failure());
}

}  // namespace
}  // namespace eligo
