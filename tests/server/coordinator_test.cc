// The coordinator's behaviour, one story at a time, on the simulator's cluster.
#include <algorithm>
#include <limits>

#include "core/protocol/job_status.h"
#include "tests/server/coordinator_fixture.h"
#include "tests/server/simulation/cluster.h"
#include "tests/support/status.h"
#include "tests/support/toy_job.h"

namespace eligo::simulation {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Property;

constexpr int kEndless = 1'000'000;

TEST_F(CoordinatorTest, SaysWhatAQueuedJobWaitsFor) {
  const std::string first = cluster.Submit(ToyJob(1, kEndless));
  EXPECT_EQ(Status(first).waiting_reason(), "no worker is connected");

  v1::JobSpec on_gpu = ToyJob(1, 5);
  on_gpu.mutable_execution()->set_device(v1::DEVICE_CUDA);
  const std::string unfit = cluster.Submit(on_gpu);
  const std::string behind = cluster.Submit(ToyJob(1, 5));
  cluster.AddWorker(1);
  Settle();
  EXPECT_EQ(Status(first).state(), v1::JOB_STATE_RUNNING);
  EXPECT_FALSE(Status(first).has_waiting_reason());
  EXPECT_THAT(Status(unfit).waiting_reason(), HasSubstr("execution.device is cuda"));
  EXPECT_THAT(Status(behind).waiting_reason(), HasSubstr("other jobs hold every slot"));

  cluster.SetDesiredState(first, DesiredState::kCancel);
  EXPECT_EQ(Finish(behind).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(Status(unfit).state(), v1::JOB_STATE_QUEUED);
}

TEST_F(CoordinatorTest, SharesSlotsEvenlyAndGivesThemBack) {
  AlwaysSpread();
  cluster.AddWorker(4);
  cluster.AddWorker(2);
  const std::string big = cluster.Submit(ToyJob(8, kEndless));
  Settle();
  EXPECT_EQ(Status(big).slots(), 6);

  const std::string small = cluster.Submit(ToyJob(1, kEndless));
  const std::string other = cluster.Submit(ToyJob(8, kEndless));
  Settle();
  EXPECT_THAT((std::array{Status(big).slots(), Status(small).slots(), Status(other).slots()}),
              ElementsAre(3, 1, 2));

  cluster.SetDesiredState(big, DesiredState::kCancel);
  cluster.SetDesiredState(other, DesiredState::kPause);
  Settle();
  EXPECT_THAT(Status(small).warning(), HasSubstr("leaves 5 threads idle"));
  cluster.SetDesiredState(other, DesiredState::kRun);
  Settle();
  EXPECT_EQ(Status(other).slots(), 5);
}

TEST_F(CoordinatorTest, StartsJobsOldestFirst) {
  std::vector<std::string> ids(5);
  for (std::string& id : ids) id = cluster.Submit(ToyJob(2, 20));
  cluster.AddWorker(1);
  for (size_t i = 0; i + 1 < ids.size(); ++i) {
    RunToUpdate(ids[i], 19);
    EXPECT_EQ(Status(ids[i + 1]).updates(), 0);
  }
}

TEST_F(CoordinatorTest, RepeatsNoWorkForAJoinAPauseALeaveOrAHalt) {
  AlwaysSpread();
  const v1::JobSpec job = ToyJob(5, 50);
  Machine& first = cluster.AddWorker(1);
  const std::string id = cluster.Submit(job);
  RunToUpdate(id, 5);
  cluster.AddWorker(2);
  RunToUpdate(id, 10);
  cluster.SetDesiredState(id, DesiredState::kPause);
  Settle();
  EXPECT_EQ(Stored(id).job.state(), v1::JOB_STATE_PAUSED);
  EXPECT_EQ(Status(id).checkpoint_update(), Status(id).updates());
  EXPECT_EQ(AppliedGradients(), Status(id).steps());

  cluster.SetDesiredState(id, DesiredState::kRun);
  RunToUpdate(id, 20);
  first.Leave();
  ASSERT_TRUE(timeline.RunUntil([&] { return !first.alive(); }));
  RunToUpdate(id, Status(id).updates() + 1);
  ASSERT_LT(Status(id).updates(), 50);
  cluster.Post(event::Halt{});
  ASSERT_TRUE(timeline.RunUntil([&] { return cluster.coordinator().at_rest(); }));
  cluster.CrashServer();
  cluster.StartServer();

  EXPECT_EQ(Finish(id).parameters_sha256(), FaultFreeHash(job));
  EXPECT_EQ(Status(id).recoveries(), 0);
  EXPECT_EQ(Stored(id).curve.size(), 50);
  EXPECT_TRUE(std::ranges::none_of(Stored(id).news, &v1::JobEvent::has_recovery));
}

TEST_F(CoordinatorTest, TakesCountsAndHistoryBackWithARecovery) {
  v1::JobSpec job = ToyJob(2, kEndless);
  job.mutable_checkpoint()->set_every_updates(50);
  Machine& worker = cluster.AddWorker(2);
  const std::string id = cluster.Submit(job);
  RunToUpdate(id, 90);
  worker.Crash();
  Settle();
  EXPECT_EQ(Status(id).updates(), 50);
  EXPECT_EQ(Status(id).recoveries(), 1);
  EXPECT_EQ(Status(id).waiting_reason(), "no worker is connected");
  EXPECT_LE(Stored(id).curve.rbegin()->second.updates(), 50);
  EXPECT_THAT(Stored(id).news,
              Contains(Property(&v1::JobEvent::recovery, Property(&v1::Recovery::updates, 50))));
}

TEST_F(CoordinatorTest, PausesAndStopsByTheClockOnlyAtARolloutsEnd) {
  v1::JobSpec job = EpochsJob(2, 50, 3, 5);
  (*job.mutable_env()->mutable_options())["limit"].set_real(1);
  job.mutable_stop()->set_seconds(1);
  cluster.AddWorker(2, OnBuild("whose updates the coordinator applies"));
  const std::string id = cluster.Submit(job);
  RunToUpdate(id, 16);
  EXPECT_EQ(Status(id).steps(), 2 * kToySamples);
  cluster.SetDesiredState(id, DesiredState::kPause);
  ASSERT_TRUE(timeline.RunUntil([&] { return Status(id).state() == v1::JOB_STATE_PAUSED; }));
  EXPECT_EQ(Status(id).checkpoint_update(), 30);
  cluster.SetDesiredState(id, DesiredState::kRun);
  const v1::Job end = Finish(id);
  EXPECT_THAT(end.inexact_reason(), HasSubstr("stop.seconds"));
  EXPECT_EQ(end.updates(), end.steps() / 2 / kToySamples * 15);
}

TEST_F(CoordinatorTest, KeepsAWorkerWhoseStepTakesMinutes) {
  cluster.AddWorker(1).task_time = absl::Seconds(100);
  const std::string id = cluster.Submit(ToyJob(1, 1));
  ASSERT_TRUE(timeline.RunUntil([&] { return IsFinal(Status(id).state()); }, absl::Hours(1)));
  EXPECT_EQ(Status(id).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_EQ(Status(id).recoveries(), 0);
}

TEST_F(CoordinatorTest, FailsAJobThatKillsItsWorkersAndSparesItsNeighbour) {
  v1::JobSpec deadly = ToyJob(2, 10);
  deadly.set_name("deadly");
  const std::string innocent = cluster.Submit(ToyJob(2, 100));
  const std::string guilty = cluster.Submit(deadly);
  int deaths = 0;
  for (; cluster.coordinator().unfinished_jobs() > 0; Settle()) {
    ASSERT_LT(deaths, 20);
    if (!cluster.LiveWorkers().empty()) continue;
    Machine& worker = cluster.AddWorker(2);
    worker.tamper = [&](const ToCoordinator& answer) {
      if (answer.message.job_id() != guilty || !answer.message.has_trained()) return;
      worker.Crash();
      ++deaths;
    };
  }
  EXPECT_EQ(deaths, 5);
  EXPECT_THAT(Status(guilty).error(), HasSubstr("its workers died 5 times"));
  EXPECT_EQ(Status(innocent).state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(CoordinatorTest, AppliesGradientsUpToTheStalenessLimitAndCountsTheRest) {
  AlwaysSpread();
  cluster.AddWorker(1);
  cluster.AddWorker(1).task_time = absl::Milliseconds(100);
  Settle();
  const v1::Job strict = Finish(cluster.Submit(ToyJob(2, 100, /*max_staleness=*/2)));
  EXPECT_GT(strict.dropped_gradients(), 5);
  EXPECT_EQ(strict.updates() + strict.dropped_gradients(), strict.steps());
  EXPECT_FALSE(strict.bit_exact());
  EXPECT_THAT(strict.inexact_reason(), HasSubstr("max_staleness"));
  const std::vector<v1::Worker> workers = cluster.coordinator().Workers();
  EXPECT_EQ(workers[0].dropped_gradients() + workers[1].dropped_gradients(),
            strict.dropped_gradients());

  const v1::Job lenient = Finish(cluster.Submit(ToyJob(2, 100, /*max_staleness=*/40)));
  EXPECT_EQ(lenient.dropped_gradients(), 0);
  EXPECT_LT(lenient.train_seconds(), Finish(cluster.Submit(ToyJob(2, 100))).train_seconds() / 3);
}

TEST_F(CoordinatorTest, GoesOnWithAnotherBuildOnlyIfTheJobAllowsIt) {
  v1::JobSpec strict = ToyJob(1, 50);
  strict.mutable_execution()->set_reproducible(true);
  Machine& old = cluster.AddWorker(2, OnBuild("old"));
  const std::string waits = cluster.Submit(strict);
  const std::string moves = cluster.Submit(ToyJob(1, 50));
  RunToUpdate(moves, 10);
  old.Leave();
  cluster.AddWorker(2, OnBuild("new"));
  EXPECT_THAT(Finish(moves).inexact_reason(), HasSubstr("it began with eligo old"));
  EXPECT_THAT(Status(waits).waiting_reason(), HasSubstr("execution.reproducible needs eligo old"));

  cluster.AddWorker(1, OnBuild("old"));
  EXPECT_TRUE(Finish(waits).bit_exact());
}

TEST_F(CoordinatorTest, FailsAJobThatCannotBePrepared) {
  cluster.AddWorker(
      1, {.prepare = [](auto&...) { return absl::InvalidArgumentError("no such task"); }});
  EXPECT_EQ(Finish(cluster.Submit(ToyJob(1, 10))).error(), "no such task");
}

TEST_F(CoordinatorTest, ReportsNoEndUntilTheDiskHasIt) {
  const v1::JobSpec job = ToyJob(2, 30);
  cluster.AddWorker(2);
  const std::string id = cluster.Submit(job);
  RunToUpdate(id, 5);
  cluster.weather.disk_failure = 1;
  timeline.RunFor(absl::Seconds(5));
  EXPECT_EQ(Status(id).updates(), 30);
  EXPECT_EQ(Status(id).state(), v1::JOB_STATE_RUNNING);
  EXPECT_THAT(Status(id).warning(), HasSubstr("the disk is full"));
  EXPECT_EQ(cluster.coordinator().Workers()[0].busy_slots(), 0);

  cluster.weather = {};
  EXPECT_EQ(Finish(id).parameters_sha256(), FaultFreeHash(job));
  EXPECT_FALSE(Status(id).has_warning());
}

TEST_F(CoordinatorTest, CancelsAJobWhoseWorkerNeverAnswers) {
  Machine& worker = cluster.AddWorker(1);
  const std::string id = cluster.Submit(ToyJob(1, kEndless));
  RunToUpdate(id, 3);
  worker.task_time = absl::Hours(1);
  Settle();
  cluster.SetDesiredState(id, DesiredState::kCancel);
  Settle();
  EXPECT_EQ(Status(id).state(), v1::JOB_STATE_CANCELLED);
}

TEST_F(CoordinatorTest, DismissesAWorkerOfALaterProtocol) {
  Coordinator bare({});
  bare.Handle(event::WorkerConnected{1}, timeline.now());
  ToCoordinator hello;
  hello.message.mutable_hello()->set_protocol_version(kProtocolVersion + 1);
  hello.message.mutable_hello()->set_slots(1);
  const std::vector<Effect> effects = bare.Handle(event::WorkerSaid{1, hello}, timeline.now());
  const v1::Dismiss& dismiss = std::get<effect::Send>(effects.back()).envelope.message.dismiss();
  EXPECT_THAT(dismiss.reason(),
              HasSubstr(absl::StrCat("speaks protocol ", kProtocolVersion + 1,
                                     ", and the server speaks protocol ", kProtocolVersion)));
  EXPECT_TRUE(dismiss.permanent());
  EXPECT_TRUE(bare.Workers().empty());
}

TEST_F(CoordinatorTest, ForgetsTenThousandFinishedJobs) {
  const v1::JobSpec job = ToyJob(1, 1);
  for (int i = 0; i < 10'000; ++i) {
    cluster.SetDesiredState(cluster.Submit(job), DesiredState::kCancel);
    timeline.RunFor(absl::Milliseconds(10));
  }
  Settle();
  EXPECT_EQ(cluster.coordinator().unfinished_jobs(), 0);
  EXPECT_TRUE(cluster.coordinator().at_rest());
}

// Each leaves an answer that no honest worker gives, or leaves it alone.
void Spoil(ToCoordinator& answer, Timeline& chance) {
  v1::WorkerMessage& message = answer.message;
  std::vector<Buffer>& attachments = answer.attachments;
  const int64_t wild = chance.Chance(0.5) ? -1 : std::numeric_limits<int64_t>::max();
  switch (chance.Below(10)) {
    case 0:
      if (!message.has_assigned()) attachments.emplace_back();
      return;
    case 1:
      return attachments.clear();
    case 2:
      if (attachments.empty() || message.has_saved()) return;
      attachments[chance.Below(attachments.size())] = Buffer::Zeros(1 + 2 * chance.Below(50));
      return;
    case 3:
      message.has_saved() ? void(message.mutable_gradients()) : void(message.mutable_saved());
      return;
    case 4:
      return message.mutable_gradients()->mutable_report()->set_episode_count(wild);
    case 5:
      return message.mutable_gradients()->mutable_report()->add_episodes()->set_total_reward(NAN);
    case 6:
      return message.mutable_gradients()->mutable_report()->add_figures()->set_name("a,b");
    case 7:
      return message.mutable_prepared()->mutable_blueprint()->mutable_updates()->set_epochs(1);
    case 8:
      return message.mutable_prepared()->mutable_blueprint()->mutable_task()->add_observation_shape(
          wild);
    default:
      return message.mutable_prepared()
          ->mutable_blueprint()
          ->mutable_gradient()
          ->add_tensors()
          ->add_shape(wild);
  }
}

TEST_F(CoordinatorTest, MovesAJobAwayFromAWorkerThatSendsNonsense) {
  v1::JobSpec job = ToyJob(3, 6);
  job.mutable_checkpoint()->set_every_updates(2);
  const std::string expected = FaultFreeHash(job);
  cluster.AddWorker(2).tamper = [&](ToCoordinator& answer) {
    if (timeline.Chance(0.3)) Spoil(answer, timeline);
  };
  Settle();
  cluster.AddWorker(1);
  int refusals = 0;
  for (int i = 0; i < 200; ++i) {
    const std::string id = cluster.Submit(job);
    ASSERT_EQ(Finish(id).parameters_sha256(), expected) << Status(id).error();
    refusals += std::ranges::count_if(Stored(id).news, &v1::JobEvent::has_notice);
  }
  EXPECT_GT(refusals, 150);
}

}  // namespace
}  // namespace eligo::simulation
