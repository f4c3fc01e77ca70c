// The coordinator when threads, memory or time run short, on the simulator's cluster.
#include <algorithm>

#include "server/training/checkpoint_timer.h"
#include "tests/server/coordinator_fixture.h"
#include "tests/support/toy_job.h"

namespace eligo::simulation {
namespace {

using ::testing::HasSubstr;

constexpr int kEndless = 1'000'000;

class Shortage : public CoordinatorTest {
 protected:
  void LimitCoordinator(int64_t bytes) {
    cluster.CrashServer();
    cluster.settings.memory_bytes = bytes;
    cluster.StartServer();
  }
};

TEST_F(Shortage, AJobWaitsForAWorkerWithEnoughMemory) {
  const v1::JobSpec job = ToyJob(4, 10);
  cluster.AddWorker(4, {.memory_bytes = BytesOnWorker(job, 4) - 1});
  const std::string id = cluster.Submit(job);
  Settle();
  EXPECT_THAT(Status(id).waiting_reason(), HasSubstr("of memory for 4 shards"));
  cluster.AddWorker(1, {.memory_bytes = BytesOnWorker(job, 1)});
  EXPECT_EQ(Finish(id).parameters_sha256(), FaultFreeHash(job));
}

TEST_F(Shortage, ShardsAreDealtByMemoryWhereSlotsWouldNotFit) {
  const v1::JobSpec job = ToyJob(8, 10);
  cluster.AddWorker(4, {.memory_bytes = BytesOnWorker(job, 1)});
  cluster.AddWorker(1, {.memory_bytes = BytesOnWorker(job, 7)});
  Settle();
  Finish(cluster.Submit(job));
  const std::vector<v1::Worker> workers = cluster.coordinator().Workers();
  EXPECT_EQ(workers[0].applied_gradients(), 10);
  EXPECT_EQ(workers[1].applied_gradients(), 70);
}

TEST_F(Shortage, RoomIsHeldForTheOldestJob) {
  const v1::JobSpec small = ToyJob(1, 20);
  const v1::JobSpec large = Taking(100'000, ToyJob(1, 20));
  cluster.AddWorker(4, {.memory_bytes = BytesOnWorker(large, 1) + 100});
  const std::string older = cluster.Submit(ToyJob(1, kEndless));
  Settle();
  const std::string waits = cluster.Submit(large);
  Settle();
  const std::string younger = cluster.Submit(small);
  Settle();
  EXPECT_THAT(Status(waits).waiting_reason(), HasSubstr("older jobs hold memory"));
  EXPECT_THAT(Status(younger).waiting_reason(), HasSubstr("an older job waits for memory"));
  cluster.SetDesiredState(older, DesiredState::kCancel);
  RunToUpdate(waits, 19);
  EXPECT_EQ(Status(younger).updates(), 0);
  EXPECT_EQ(Finish(younger).state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(Shortage, AJobThatFitsNowhereHoldsNothingUp) {
  const v1::JobSpec job = ToyJob(4, 10);
  cluster.AddWorker(1, {.memory_bytes = BytesOnWorker(job, 2)});
  const std::string id = cluster.Submit(job);
  EXPECT_EQ(Finish(cluster.Submit(ToyJob(1, 10))).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(Status(id).waiting_reason(), HasSubstr("the workers cannot hold it"));
}

TEST_F(Shortage, TheCoordinatorFailsAJobThatItCannotHoldAlone) {
  LimitCoordinator(1000);
  cluster.AddWorker(1);
  EXPECT_THAT(Finish(cluster.Submit(ToyJob(1, 10))).error(), HasSubstr("coordinator's memory"));
}

TEST_F(Shortage, JobsThatTheCoordinatorCannotHoldTogetherTakeTurns) {
  LimitCoordinator(40'000);  // Each takes 25,760.
  cluster.AddWorker(2);
  const std::string first = cluster.Submit(ToyJob(1, 100));
  const std::string second = cluster.Submit(ToyJob(1, 100));
  RunToUpdate(first, 99);
  EXPECT_EQ(Status(second).state(), v1::JOB_STATE_QUEUED);
  EXPECT_EQ(Finish(second).parameters_sha256(), Finish(first).parameters_sha256());
}

TEST_F(Shortage, ARefusalIsSaidOnceAndEndsWithItsCause) {
  bool installed = false;
  const auto prepare = [&](const v1::JobSpec& spec, const JobFiles& files,
                           const Printer& /*print*/) {
    return installed ? ToyPreparer(kLedgerSize)(spec, files, {})
                     : absl::FailedPreconditionError("no such module");
  };
  cluster.AddWorker(1, {.prepare = prepare});
  const std::string id = cluster.Submit(ToyJob(1, 10));
  timeline.RunFor(10 * cluster.settings.refusal_interval);
  EXPECT_EQ(std::ranges::count_if(Stored(id).news, &v1::JobEvent::has_notice), 1);
  installed = true;
  timeline.RunFor(2 * cluster.settings.refusal_interval);
  EXPECT_EQ(Status(id).state(), v1::JOB_STATE_SUCCEEDED);
}

TEST(CheckpointTimer, IsPacedByTwoSlowCheckpointsAndNotByOne) {
  v1::CheckpointSpec spec;
  spec.set_every_seconds(1);
  CheckpointTimer timer;
  absl::Time now;
  const auto take = [&](absl::Duration cost) {
    timer.Begin(0, now);
    timer.StartWriting();
    timer.EndWriting(now += cost);
  };
  take(absl::Milliseconds(10));
  take(absl::Hours(1));
  EXPECT_TRUE(timer.Due(spec, 1, now + absl::Seconds(1)));
  take(absl::Seconds(3));
  EXPECT_FALSE(timer.Due(spec, 1, now + absl::Seconds(56)));
  EXPECT_TRUE(timer.Due(spec, 1, now + absl::Seconds(57)));
}

}  // namespace
}  // namespace eligo::simulation
