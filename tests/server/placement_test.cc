// Where a job's updates are applied, and on how many workers it runs.
#include <algorithm>
#include <cmath>

#include "tests/server/coordinator_fixture.h"
#include "tests/support/toy_job.h"

namespace eligo::simulation {
namespace {

using ::testing::HasSubstr;

constexpr int kLong = 1'000'000;

class Placing : public CoordinatorTest {
 protected:
  // The job's run on a worker of another build, where each update is a round.
  static MemoryStore::Run OnTheCoordinator(const v1::JobSpec& job) {
    Timeline own_timeline(0);
    Cluster own(own_timeline);
    own.StartServer();
    own.AddWorker(2, OnBuild("another"));
    const std::string id = own.Submit(job);
    own_timeline.RunUntil([&] { return IsFinal(own.Status(id).state()); }, absl::Hours(1));
    return own.store.runs.at(id);
  }

  Machine& AddWorker(int slots, absl::Duration task_time) {
    Machine& machine = cluster.AddWorker(slots, {}, [this](const ToCoordinator& answer) {
      trained += answer.message.has_trained() ? 1 : 0;
      gradients += answer.message.has_gradients() ? 1 : 0;
    });
    machine.task_time = task_time;
    return machine;
  }

  int trained = 0;
  int gradients = 0;
};

TEST_F(Placing, StopsEvaluatesAndKeepsTheBestAtTheSameStepsWhateverTheRounds) {
  AddWorker(2, absl::Microseconds(100));
  v1::JobSpec target = ToyJob(3, 20'000);
  target.mutable_stop()->set_mean_return(0.07);
  v1::JobSpec patient = EpochsJob(3, 2000, 3, 2);
  patient.mutable_evaluation()->set_every_steps(1000);
  patient.mutable_evaluation()->set_episodes(1);
  patient.mutable_stop()->set_patience(3);
  for (const v1::JobSpec& job : {target, patient}) {
    trained = 0;
    const std::string id = cluster.Submit(job);
    const v1::Job end = Finish(id);
    const MemoryStore::Run expected = OnTheCoordinator(job);
    EXPECT_LT(end.steps(), job.stop().steps());
    EXPECT_EQ(end.steps(), expected.job.steps());
    EXPECT_EQ(end.parameters_sha256(), expected.job.parameters_sha256());
    EXPECT_EQ(Stored(id).evaluations, expected.evaluations);
    ASSERT_TRUE(expected.newest().has_best());
    EXPECT_EQ(Stored(id).newest().best.parameters.buffer(),
              expected.newest().best.parameters.buffer());
    EXPECT_LT(trained, end.updates() / 20);
  }
  EXPECT_EQ(gradients, 0);
}

TEST_F(Placing, KeepsAnAdaptedRateThroughRoundsAndCrashes) {
  v1::JobSpec job = EpochsJob(2, 40, 3, 2);
  (*job.mutable_env()->mutable_options())["adapts"].set_flag(true);
  job.mutable_checkpoint()->set_every_updates(30);
  Machine& first = AddWorker(2, absl::Milliseconds(5));
  const std::string id = cluster.Submit(job);
  RunToUpdate(id, 70);
  first.Crash();
  AddWorker(1, absl::Milliseconds(5));
  EXPECT_EQ(Finish(id).recoveries(), 1);
  EXPECT_EQ(Status(id).parameters_sha256(), OnTheCoordinator(job).job.parameters_sha256());
  EXPECT_NE(Status(id).parameters_sha256(), FaultFreeHash(EpochsJob(2, 40, 3, 2)));
}

TEST_F(Placing, PausesWithinARolloutOrASecond) {
  for (const int milliseconds : {1, 20, 40, 200}) {
    Machine& worker = AddWorker(1, absl::Milliseconds(milliseconds));
    v1::JobSpec job = EpochsJob(1, kLong, 5, 2);
    (*job.mutable_env()->mutable_options())["limit"].set_real(1);
    const std::string id = cluster.Submit(job);
    // A task takes up to one and a half times its average, and saving is two more.
    const absl::Duration rollout = 1.5 * 12 * worker.task_time;
    for (int time = 0; time < 10; ++time) {
      cluster.SetDesiredState(id, DesiredState::kRun);
      timeline.RunFor(3 * rollout + timeline.UpTo(absl::Seconds(2)));
      cluster.SetDesiredState(id, DesiredState::kPause);
      EXPECT_TRUE(timeline.RunUntil([&] { return Status(id).state() == v1::JOB_STATE_PAUSED; },
                                    std::max(rollout, absl::Seconds(1))));
    }
    EXPECT_GT(Status(id).updates(), 0);
    worker.Crash();
  }
}

TEST_F(Placing, SavesWithoutWaitingForAnEvaluationAndRepeatsItLater) {
  v1::JobSpec job = ToyJob(2, 30);
  job.mutable_evaluation()->set_every_steps(20);
  job.mutable_evaluation()->set_episodes(1);
  Machine& worker = cluster.AddWorker(1);
  bool answers = false;
  worker.tamper = [&](ToCoordinator& answer) {
    if (answer.message.has_evaluated() && !answers) answer.message.set_request(0);
  };
  const std::string id = cluster.Submit(job);
  timeline.RunFor(absl::Seconds(5));
  cluster.Post(event::Halt{});
  Settle();
  ASSERT_TRUE(cluster.coordinator().at_rest());
  EXPECT_EQ(Stored(id).newest().header.tally().steps(), 20);

  answers = true;
  cluster.CrashServer();
  cluster.StartServer();
  EXPECT_EQ(Finish(id).recoveries(), 0);
  EXPECT_EQ(Stored(id).evaluations, OnTheCoordinator(job).evaluations);
}

TEST_F(Placing, TellsOfADivergingUpdateAsTheCoordinatorWould) {
  v1::JobSpec job = EpochsJob(2, 1000, 3, 2);
  job.mutable_optimizer()->mutable_learning_rate()->set_start(2e307);
  AddWorker(2, absl::Microseconds(100));
  const std::string id = cluster.Submit(job);
  const MemoryStore::Run expected = OnTheCoordinator(job);
  EXPECT_THAT(Finish(id).error(), HasSubstr("training diverged in update"));
  EXPECT_EQ(Status(id).error(), expected.job.error());
  EXPECT_EQ(Status(id).updates(), expected.job.updates());
  EXPECT_GT(Status(id).steps(), 5 * 2 * kToySamples);
  EXPECT_EQ(Stored(id).curve.size(), expected.curve.size());
}

TEST_F(Placing, RefusesAWorkerWhoseCountsCannotBe) {
  const std::vector<std::function<void(ToCoordinator&, v1::Tally&)>> faults = {
      [](auto&, v1::Tally& tally) { tally.set_updates(0); },
      [](auto&, v1::Tally& tally) { tally.set_train_seconds(NAN); },
      [](auto&, v1::Tally& tally) { tally.set_train_seconds(1e300); },
      [](auto&, v1::Tally& tally) { tally.set_rate_factor(-1); },
      [](auto&, v1::Tally& tally) { tally.add_seen_metrics(-1); },
      [](auto&, v1::Tally& tally) { tally.mutable_best(); },
      [](ToCoordinator& answer, auto&) { answer.attachments.pop_back(); },
      [](ToCoordinator& answer, auto&) { answer.attachments[0].Mutable<double>()[0] = NAN; },
      [](ToCoordinator& answer, auto&) {
        (*answer.message.mutable_trained()->mutable_points(0)->mutable_figures())["a,b"] = 1;
      }};
  for (const auto& fault : faults) {
    Machine& worker = cluster.AddWorker(1, {}, [&](ToCoordinator& answer) {
      if (!answer.message.has_trained()) return;
      fault(answer, *answer.message.mutable_trained()->mutable_state()->mutable_tally());
    });
    const std::string id = cluster.Submit(ToyJob(1, 5));
    Settle();
    EXPECT_THAT(Status(id).waiting_reason(), HasSubstr("its answer is malformed"));
    cluster.SetDesiredState(id, DesiredState::kCancel);
    worker.Crash();
    Settle();
  }
}

TEST_F(Placing, KeepsAJobOnOneWorkerIfItsUpdatesAreShorterThanATrip) {
  for (int i = 0; i < 2; ++i) AddWorker(1, absl::Microseconds(300));
  const std::string id = cluster.Submit(ToyJob(4, kLong));
  timeline.RunFor(absl::Seconds(10));
  EXPECT_EQ(Status(id).workers(), 1);
  EXPECT_EQ(gradients, 0);
}

TEST_F(Placing, KeepsAJobOnOneWorkerIfItIsAboutToEnd) {
  for (int i = 0; i < 2; ++i) AddWorker(1, absl::Milliseconds(200));
  EXPECT_EQ(Finish(cluster.Submit(ToyJob(4, 2))).workers(), 1);
}

TEST_F(Placing, SpreadsAJobAsFarAsThatPays) {
  std::vector<Machine*> workers(4);
  for (Machine*& worker : workers) worker = &AddWorker(1, absl::Milliseconds(160));
  const v1::JobSpec job = ToyJob(4, 400);
  const std::string id = cluster.Submit(job);
  // A simulated task takes its time however many shards it has.
  timeline.RunUntil([&] {
    for (Machine* worker : workers) {
      worker->task_time = absl::Milliseconds(160) / std::max(1, Status(id).workers());
    }
    return IsFinal(Status(id).state());
  });
  const v1::Job end = Status(id);
  EXPECT_EQ(end.workers(), 4);
  EXPECT_EQ(end.recoveries(), 0);
  EXPECT_EQ(end.parameters_sha256(), OnTheCoordinator(job).job.parameters_sha256());
}

TEST_F(Placing, DrawsAJobBackFromAWorkerThatSlowsItAndTriesItRarely) {
  AddWorker(1, absl::Milliseconds(20));
  const std::string id = cluster.Submit(ToyJob(4, kLong));
  timeline.RunFor(absl::Minutes(2));
  const int64_t alone = Status(id).updates();
  AddWorker(3, absl::Milliseconds(100));
  timeline.RunFor(absl::Minutes(2));
  EXPECT_GT(gradients, 0);
  EXPECT_GT(Status(id).updates() - alone, 0.95 * alone);
}

TEST_F(Placing, MovesAJobWholeToAWorkerWithMoreSlots) {
  AddWorker(1, absl::Microseconds(300));
  const std::string id = cluster.Submit(ToyJob(4, kLong));
  RunToUpdate(id, 10);
  AddWorker(4, absl::Microseconds(75));
  timeline.RunFor(absl::Seconds(1));
  EXPECT_EQ(Status(id).workers(), 1);
  EXPECT_EQ(Status(id).slots(), 4);
}

TEST_F(Placing, MovesAJobBackFromALargerWorkerThatIsSlower) {
  AddWorker(2, absl::Microseconds(300));
  const std::string id = cluster.Submit(ToyJob(4, kLong));
  RunToUpdate(id, 10);
  AddWorker(4, absl::Milliseconds(1));
  EXPECT_TRUE(timeline.RunUntil([&] { return Status(id).slots() == 4; }, absl::Seconds(2)));
  timeline.RunFor(absl::Seconds(3));
  EXPECT_EQ(Status(id).slots(), 2);
}

TEST_F(Placing, GivesAJobTheLargeWorkerThatItHasARightTo) {
  for (const int priority : {1, 0}) {
    Machine& large = AddWorker(16, absl::Microseconds(600));
    const std::string first = cluster.Submit(ToyJob(16, kLong), "first");
    Machine& small = AddWorker(1, absl::Microseconds(900));
    Settle();
    const std::string second = cluster.Submit(ToyJob(16, kLong), "second", priority);
    timeline.RunFor(absl::Seconds(2));
    EXPECT_EQ(Status(second).slots(), priority > 0 ? 16 : 8);
    EXPECT_EQ(Status(first).slots(), priority > 0 ? 1 : 8);
    for (const std::string& id : {first, second})
      cluster.SetDesiredState(id, DesiredState::kCancel);
    Settle();
    large.Crash();
    small.Crash();
    Settle();
  }
}

TEST_F(Placing, PreparesAJobOnceOnItsWorkerAndLeavesItOnNoOther) {
  std::vector<std::weak_ptr<const PreparedJob>> made;
  const auto prepare = [&](const auto&... job) {
    auto prepared = ToyPreparer(kLedgerSize)(job...);
    made.emplace_back(*prepared);
    return prepared;
  };
  cluster.AddWorker(1, {.prepare = prepare});
  Finish(cluster.Submit(ToyJob(1, 5)));
  EXPECT_EQ(made.size(), 1);

  const std::string id = cluster.Submit(ToyJob(4, kLong));
  timeline.RunUntil([&] { return made.size() == 2; });
  cluster.Post(event::WorkerConnected{99});
  ToCoordinator hello;
  hello.message.mutable_hello()->set_protocol_version(kProtocolVersion);
  hello.message.mutable_hello()->set_slots(4);
  hello.message.mutable_hello()->set_memory_bytes(1 << 30);
  hello.message.mutable_hello()->mutable_platform()->set_device("cpu");
  cluster.Post(event::WorkerSaid{99, hello});  // The job then goes there, for its slots.
  Settle();
  EXPECT_EQ(Status(id).slots(), 4);
  EXPECT_TRUE(std::ranges::all_of(made, &std::weak_ptr<const PreparedJob>::expired));
}

TEST_F(Placing, TriesNoWorkerOfAnotherPlatform) {
  AddWorker(1, absl::Milliseconds(50));
  const std::string id = cluster.Submit(ToyJob(4, 100));
  RunToUpdate(id, 1);
  WorkerOptions other;
  other.platform.set_instruction_set("another");
  cluster.AddWorker(4, other);
  EXPECT_TRUE(Finish(id).bit_exact());
}

TEST_F(Placing, AppliesLongUpdatesOnTheCoordinatorIfTheirStateIsSlowToArrive) {
  cluster.weather.long_delay = 1;
  AddWorker(1, absl::Milliseconds(300));
  const v1::JobSpec job = ToyJob(2, 30);
  cluster.CrashServer();
  cluster.settings.worker_timeout = absl::Minutes(1);
  cluster.StartServer();
  EXPECT_EQ(Finish(cluster.Submit(job)).parameters_sha256(), FaultFreeHash(job));
  EXPECT_GT(gradients, 25);
}

}  // namespace
}  // namespace eligo::simulation
