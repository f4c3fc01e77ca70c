// Coordinators and workers of different releases.
#include <string>

#include "tests/server/coordinator_fixture.h"
#include "tests/support/queue_executor.h"
#include "tests/support/status.h"

namespace eligo::simulation {
namespace {

using ::testing::HasSubstr;
using Upgrade = CoordinatorTest;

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
  EXPECT_THAT(answer.failure().reason(), HasSubstr("does not know the request"));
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
            "execution.reproducible needs a coordinator of eligo old, and this one is of new; "
            "finish the job with what it needs, or cancel it and submit it again");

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
