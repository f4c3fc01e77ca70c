// Priorities and fair shares, on the simulator's cluster.
#include <set>

#include "tests/server/coordinator_fixture.h"

namespace eligo::simulation {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

constexpr int kEndless = 1'000'000;

class Sharing : public CoordinatorTest {
 protected:
  std::map<std::string, int64_t> Slots() {
    Settle();
    std::map<std::string, int64_t> slots;
    for (const auto& [owner, load] : cluster.coordinator().Owners()) slots[owner] = load.slots;
    return slots;
  }

  static v1::JobSpec Checkpointing(double seconds, v1::JobSpec job) {
    job.mutable_checkpoint()->set_every_seconds(seconds);
    return job;
  }
};

TEST_F(Sharing, OwnersGetEqualSlotsHoweverManyJobsEachHas) {
  cluster.AddWorker(6);
  cluster.AddWorker(6);
  for (int job = 0; job < 50; ++job) cluster.Submit(ToyJob(1, kEndless), "many");
  EXPECT_THAT(Slots(), ElementsAre(Pair("many", 12)));
  cluster.Submit(ToyJob(16, kEndless), "one");
  EXPECT_THAT(Slots(), ElementsAre(Pair("many", 6), Pair("one", 6)));
  const std::string small = cluster.Submit(ToyJob(2, kEndless), "small");
  EXPECT_THAT(Slots(), ElementsAre(Pair("many", 5), Pair("one", 5), Pair("small", 2)));
  cluster.SetDesiredState(small, DesiredState::kCancel);
  EXPECT_THAT(Slots(), ElementsAre(Pair("many", 6), Pair("one", 6)));
}

TEST_F(Sharing, AHigherPriorityTakesAllThatItCanUseAndThoseThatGiveWayLoseNothing) {
  cluster.AddWorker(3);
  const v1::JobSpec job = ToyJob(2, 200);
  const std::string low = cluster.Submit(job, "a", -1);
  const std::string usual = cluster.Submit(job, "b");
  EXPECT_THAT(Slots(), ElementsAre(Pair("a", 1), Pair("b", 2)));
  const std::string urgent = cluster.Submit(ToyJob(2, kEndless), "c", 5);
  EXPECT_THAT(Slots(), ElementsAre(Pair("a", 0), Pair("b", 1), Pair("c", 2)));
  EXPECT_EQ(Status(low).state(), v1::JOB_STATE_QUEUED);
  cluster.SetDesiredState(urgent, DesiredState::kCancel);
  for (const std::string& id : {low, usual}) {
    EXPECT_EQ(Finish(id).parameters_sha256(), FaultFreeHash(job));
    EXPECT_EQ(Status(id).recoveries(), 0);
  }
}

TEST_F(Sharing, AnUrgentJobDisplacesOthersForTheirMemory) {
  const v1::JobSpec large = Taking(100'000, ToyJob(1, kEndless));
  cluster.AddWorker(4, {.memory_bytes = BytesOnWorker(large, 1) + 100});
  cluster.Submit(large, "a");
  Settle();
  cluster.Submit(large, "b", 1);
  EXPECT_THAT(Slots(), ElementsAre(Pair("a", 0), Pair("b", 1)));
}

TEST_F(Sharing, WithMoreOwnersThanSlotsTheyTakeEqualTurns) {
  cluster.AddWorker(2);
  std::vector<std::string> jobs;
  for (const char* owner : {"a", "b", "c"}) {
    jobs.push_back(cluster.Submit(Checkpointing(2, ToyJob(1, kEndless)), owner));
  }
  for (int job = 0; job < 20; ++job) cluster.Submit(ToyJob(1, kEndless), "a");
  timeline.RunFor(absl::Seconds(60));
  const double mean = AppliedGradients() / 3.0;
  EXPECT_GT(mean, 2500);  // Two slots make some 9,000 in that time.
  for (const std::string& id : jobs) EXPECT_NEAR(Status(id).updates(), mean, mean / 10);
}

TEST_F(Sharing, AJobThatLosesItsEpisodesKeepsItsTurnUntilTheNextOnesHaveEnded) {
  constexpr int kEnvs = 200;  // The toy ends that many episodes in about five seconds.
  cluster.AddWorker(1);
  v1::JobSpec job = Checkpointing(1, ToyJob(1, kEndless));
  const std::string other = cluster.Submit(job, "a");
  job.mutable_rollout()->set_envs_per_shard(kEnvs);
  job.mutable_stop()->set_steps(int64_t{1} << 40);
  (*job.mutable_env()->mutable_options())["forgets"].set_flag(true);
  const std::string forgetful = cluster.Submit(job, "b");
  std::set<int64_t> episodes;  // At the ends of its turns.
  for (int look = 0; look < 300; ++look) {
    timeline.RunFor(absl::Milliseconds(100));
    const v1::Job status = Status(forgetful);
    if (status.state() == v1::JOB_STATE_QUEUED && status.episodes() > 0) {
      episodes.insert(status.episodes());
    }
  }
  ASSERT_GE(episodes.size(), 3);
  EXPECT_LT(*episodes.begin(), kEnvs);  // It had lost nothing yet.
  for (auto end = std::next(episodes.begin()); end != episodes.end(); ++end) {
    EXPECT_GE(*end - *std::prev(end), kEnvs);
  }
  EXPECT_GT(Status(other).updates(), 0);
}

TEST_F(Sharing, OwnersWhoseJobsEachNeedAllTheMemoryTakeTurnsToo) {
  const v1::JobSpec large = Checkpointing(1, Taking(100'000, ToyJob(1, kEndless)));
  cluster.AddWorker(4, {.memory_bytes = BytesOnWorker(large, 1) + 100});
  std::vector<std::string> jobs;
  for (const char* owner : {"a", "b", "c"}) jobs.push_back(cluster.Submit(large, owner));
  timeline.RunFor(absl::Seconds(30));
  const double mean = AppliedGradients() / 3.0;
  EXPECT_GT(mean, 500);
  for (const std::string& id : jobs) EXPECT_NEAR(Status(id).updates(), mean, mean / 4);
}

}  // namespace
}  // namespace eligo::simulation
