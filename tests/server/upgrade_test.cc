// Coordinators and workers of different releases.
#include <array>
#include <string>

#include "core/formats/shard_state.h"
#include "server/queue/scheduler.h"
#include "tests/server/coordinator_fixture.h"
#include "tests/support/queue_executor.h"
#include "tests/support/status.h"

namespace eligo::simulation {
namespace {

using ::testing::HasSubstr;
using Upgrade = CoordinatorTest;

TEST(Claim, IsOnlyOnWorkersThatKnowItsFeaturesAndSaysThatTheOthersAreTooOld) {
  Claim claim = {.needs = {.features = {{"eligo.v1.JobSpec.other", "other"}}}};
  Roster workers;
  workers[1].set_name("w1");
  workers[1].set_slots(1);
  Queue queue;
  claim.standing = queue.StandingOf({});
  const auto share = [&] { ShareSlots(workers, 0, std::array{&claim}, queue); };
  share();
  EXPECT_TRUE(claim.placement.empty());
  EXPECT_EQ(claim.WaitingReason(workers),
            "no connected worker can run it; w1: it is too old to know other; upgrade it");
  workers[2].set_slots(1);
  workers[2].add_features("eligo.v1.JobSpec.other");
  share();
  EXPECT_EQ(claim.placement, (Placement{{2, {1, 1}}}));
}

TEST(Worker, RefusesARequestThatItDoesNotKnowInPlaceOfIgnoringIt) {
  QueueExecutor executor;
  v1::WorkerMessage answer;
  Worker worker({}, executor, [&](const ToCoordinator& envelope) { answer = envelope.message; });
  ToWorker request;
  ASSERT_TRUE(
      request.message.ParseFromString(std::string("\x08\x07\xf2\x07\x00", 5)));  // Field 126.
  worker.Receive(request);
  executor.RunAll();
  EXPECT_EQ(answer.request(), 7);
  EXPECT_EQ(answer.failure().kind(), v1::Failure::KIND_UNFIT);
  EXPECT_THAT(answer.failure().reason(), HasSubstr("too old to know the request"));
}

TEST(Generation, GivesEachWorkerShardStatesInAFormatThatItReads) {
  const v1::JobSpec spec = ToyJob(2, 1);
  const std::array sections = {SectionWriter::Copying(kEpisodesSection, {}),
                               SectionWriter::Copying(kTracesSection, {}),
                               SectionWriter::Copying(kEnvironmentSection, {})};
  ASSERT_OK_AND_ASSIGN(const Buffer state, EncodeShardState({}, 3, sections));
  Checkpoint checkpoint = {.shards = {state, state}};
  *checkpoint.header.mutable_spec() = spec;
  Roster workers;
  for (const int version : {1, 2}) workers[version].set_protocol_version(version);
  const CoordinatorSettings settings;
  uint64_t last_request = 0;
  MemoryInUse memory;
  EventContext context = {
      .settings = settings, .workers = workers, .memory = memory, .last_request = last_request};

  const Generation generation("job", checkpoint, {}, {{1, {1, 1}}, {2, {1, 1}}}, {}, nullptr,
                              context);
  ASSERT_EQ(context.effects.size(), 2);
  for (const Effect& effect : context.effects) {
    const auto& [worker, envelope] = std::get<effect::Send>(effect);
    EXPECT_EQ(envelope.attachments.at(0).As<uint32_t>()[1], worker);  // The format's version.
    EXPECT_EQ(DecodeShardState(envelope.attachments.at(0))->clock, 3);
  }
}

TEST_F(Upgrade, KeepsANewKindOfJobFromAWorkerOfTheFirstRelease) {
  const auto first_release = [](ToCoordinator& said) {
    if (said.message.has_hello()) said.message.mutable_hello()->clear_features();
  };
  cluster.AddWorker(1, {}, first_release);
  v1::JobSpec job = ToyJob(1, 5);
  job.mutable_model()->set_log_std(-1);
  const std::string waits = cluster.Submit(job);
  EXPECT_EQ(Finish(cluster.Submit(ToyJob(1, 5))).state(), v1::JOB_STATE_SUCCEEDED);
  EXPECT_THAT(Status(waits).waiting_reason(), HasSubstr("too old to know model.log_std"));
  cluster.AddWorker(1);
  EXPECT_EQ(Finish(waits).state(), v1::JOB_STATE_SUCCEEDED);
}

TEST_F(Upgrade, CountsTheCoordinatorsBuildForTheSameBits) {
  const auto restart_as = [&](const char* build) {
    cluster.CrashServer();
    cluster.settings.build = build;
    cluster.StartServer();
  };
  v1::JobSpec job = ToyJob(1, 100);
  job.mutable_checkpoint()->set_every_updates(5);
  restart_as("old");
  cluster.AddWorker(2);
  const std::string moves = cluster.Submit(job);
  job.mutable_execution()->set_reproducible(true);
  const std::string waits = cluster.Submit(job);
  RunToUpdate(moves, 20);
  const std::string unstarted = cluster.Submit(job);

  restart_as("new");
  EXPECT_EQ(Finish(moves).inexact_reason(),
            "it began with a coordinator of eligo old, and went on with one of new");
  EXPECT_TRUE(Finish(unstarted).bit_exact());
  EXPECT_EQ(Status(waits).waiting_reason(),
            "execution.reproducible needs a coordinator of eligo old, and this one is of new");

  restart_as("old");
  EXPECT_TRUE(Finish(waits).bit_exact());
}

TEST_F(Upgrade, CountsAWorkersCLibraryForTheSameBits) {
  WorkerOptions options;
  options.platform.set_libraries("glibc 2.36");
  Machine& old = cluster.AddWorker(1, options);
  const std::string id = cluster.Submit(ToyJob(1, 50));
  RunToUpdate(id, 10);
  old.Leave();
  options.platform.set_libraries("glibc 2.41");
  cluster.AddWorker(1, options);
  EXPECT_THAT(Finish(id).inexact_reason(), testing::EndsWith("glibc 2.41"));
}

}  // namespace
}  // namespace eligo::simulation
