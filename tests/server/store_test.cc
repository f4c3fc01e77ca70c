// The server's files, on a real disk and a real SQLite.
#include <SQLiteCpp/SQLiteCpp.h>
#include <linux/magic.h>

#include "absl/crc/crc32c.h"
#include "core/base/files.h"
#include "core/formats/run_files.h"
#include "core/formats/sections.h"
#include "core/learning/learner.h"
#include "core/protocol/job_status.h"
#include "server/events/new_job.h"
#include "server/store/checkpoint_file.h"
#include "server/store/file_system.h"
#include "server/store/state_folder.h"
#include "tests/server/simulation/cluster.h"
#include "tests/support/status.h"
#include "tests/support/toy_job.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;

class Store : public ::testing::Test {
 protected:
  Store() { EXPECT_OK(MakeFolder(path)); }
  ~Store() override { fs::remove_all(path); }

  Checkpoint At(int64_t update) const {
    const auto prepared = ToyPreparer(4)(spec, {}, {}).value();
    Checkpoint checkpoint = Learner::Begin(spec, prepared->blueprint(), {},
                                           Layout::Of(spec, prepared->blueprint()).value(),
                                           prepared->InitialWeights({}).value());
    checkpoint.header.mutable_tally()->set_updates(update);
    checkpoint.weights.parameters.MutableValues<double>()[0] = update;
    checkpoint.shards[1] = Buffer::CopyOf("a shard's state");
    return checkpoint;
  }

  fs::path FileOf(int64_t update) const {
    return path / run_files::kCheckpoints / run_files::CheckpointName(update);
  }

  std::string Submit(Database& database) const {
    const v1::Job job = NewJob(spec).job;
    EXPECT_OK(database.Insert(job, spec, ""));
    return job.job_id();
  }

  const v1::JobSpec spec = simulation::ToyJob(2, 10);
  const fs::path path = fs::path(::testing::TempDir()) / NewJob(spec).job.job_id();
  const RunFolder run{path};
};

TEST_F(Store, FindsEveryFlippedBitAndEveryCutInACheckpoint) {
  ASSERT_OK(run.Write(At(7)));
  ASSERT_OK_AND_ASSIGN(std::string file, ReadFile(FileOf(7)));
  ASSERT_OK_AND_ASSIGN(const Checkpoint whole, ParseCheckpoint(file));
  EXPECT_EQ(whole.weights.parameters.buffer(), At(7).weights.parameters.buffer());
  EXPECT_EQ(whole.shards, At(7).shards);

  for (size_t bit = 0; bit < 8 * file.size(); ++bit) {
    file[bit / 8] ^= 1 << bit % 8;
    ASSERT_TRUE(absl::IsDataLoss(ParseCheckpoint(file).status())) << bit;
    file[bit / 8] ^= 1 << bit % 8;
  }
  for (size_t size = 0; size < file.size(); ++size) {
    ASSERT_TRUE(absl::IsDataLoss(ParseCheckpoint(file.substr(0, size)).status())) << size;
  }
}

TEST_F(Store, RefusesToExtendAJobWhoseReplayWouldOutgrowTheDisk) {
  Checkpoint checkpoint = At(1);
  checkpoint.header.mutable_blueprint()->set_replay_step_bytes(1000);
  checkpoint.header.mutable_blueprint()->set_replay_steps(1'000'000'000'000);
  ASSERT_OK(run.Write(checkpoint));
  v1::JobSpec longer = spec;
  longer.mutable_stop()->set_steps(2 * spec.stop().steps());
  EXPECT_OK(run.Load(longer, {}).status());
  longer.mutable_stop()->set_steps(1'000'000'000'000);
  EXPECT_THAT(run.Load(longer, {}).status(), FailsWith("of disk"));
}

TEST_F(Store, KeepsTheNewestCheckpointsAndFallsBackPastDamagedOnes) {
  for (const int update : {1, 2, 3, 4, 5}) ASSERT_OK(run.Write(At(update)));
  EXPECT_THAT(run.Checkpoints(), ElementsAre(Key(3), Key(4), Key(5)));
  fs::resize_file(FileOf(5), 100);
  fs::resize_file(FileOf(4), 0);

  ASSERT_OK_AND_ASSIGN(const StoredJob stored, run.Load(spec, ""));
  EXPECT_EQ(stored.checkpoint->header.tally().updates(), 3);
  EXPECT_THAT(stored.notices, ElementsAre(HasSubstr("5.ckpt is damaged"),
                                          HasSubstr("falling back to the one of update 3")));
  EXPECT_TRUE(fs::exists(FileOf(5).string() + ".damaged"));

  fs::resize_file(FileOf(3), 100);
  EXPECT_THAT(run.Load(spec, ""), FailsWith("no checkpoint is whole"));
  EXPECT_TRUE(fs::exists(FileOf(3)));
}

TEST_F(Store, RefusesACheckpointOfALaterFormatAndLeavesItAlone) {
  ASSERT_OK(run.Write(At(1)));
  ASSERT_OK(run.Write(At(2)));
  ASSERT_OK_AND_ASSIGN(std::string file, ReadFile(FileOf(2)));
  file[8] = 99;
  file.resize(file.size() - 4);
  const auto checksum = static_cast<uint32_t>(absl::ComputeCrc32c(file));
  file.append(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  ASSERT_OK(WriteFileAtomically(FileOf(2), file));

  EXPECT_THAT(run.Load(spec, ""), FailsWith("it has format 99, and this eligo reads up to 2"));
  EXPECT_THAT(run.Checkpoints(), ElementsAre(Key(1), Key(2)));
}

TEST_F(Store, RefusesACheckpointWithASectionThatItDoesNotKnowAndLeavesItAlone) {
  Checkpoint checkpoint = At(1);
  AddSection("evaluation", 0, *checkpoint.header.mutable_sections());
  ASSERT_OK(run.Write(checkpoint));
  EXPECT_THAT(run.Load(spec, ""),
              FailsWith("a section \"evaluation\" that this eligo does not know"));
  EXPECT_THAT(run.Checkpoints(), ElementsAre(Key(1)));
}

TEST_F(Store, FillsInAFieldThatAStoredJobLacks) {
  ASSERT_OK_AND_ASSIGN(const auto folder, StateFolder::Open(path));
  v1::JobSpec older = spec;
  older.mutable_actor_critic()->clear_gamma();
  const v1::Job job = NewJob(older).job;
  ASSERT_OK(folder->database().Insert(job, older, ""));
  EXPECT_EQ(folder->Load(job.job_id())->spec.actor_critic().gamma(), 0.99);
}

TEST_F(Store, RefusesADatabaseOfALaterVersion) {
  ASSERT_OK(StateFolder::Open(path));
  SQLite::Database((path / "eligo.db").string(), SQLite::OPEN_READWRITE)
      .exec("PRAGMA user_version = 99");
  EXPECT_THAT(StateFolder::Open(path), FailsWith("has version 99, and this eligo reads up to 1"));
}

TEST_F(Store, DeletesTheHistoryAfterARecoveryAndNeverReusesASequenceNumber) {
  ASSERT_OK_AND_ASSIGN(const auto folder, StateFolder::Open(path));
  Database& database = folder->database();
  ASSERT_OK_AND_ASSIGN(const v1::Job job, database.Job(Submit(database)));
  std::vector<v1::JobEvent> points(3);
  for (int steps = 0; v1::JobEvent& point : points) point.mutable_progress()->set_steps(++steps);
  ASSERT_OK(database.Record(job, points));
  const int64_t last = database.Events(job.job_id(), 0)->back().sequence();

  v1::JobEvent recovery;
  recovery.mutable_recovery()->set_steps(1);
  ASSERT_OK(database.Record(job, {&recovery, 1}));
  ASSERT_OK_AND_ASSIGN(const auto events, database.Events(job.job_id(), 0));
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[1].progress().steps(), 1);
  EXPECT_TRUE(events[2].has_recovery());
  EXPECT_GT(events[2].sequence(), last);
}

TEST_F(Store, KeepsAnEvaluationOnceThoughItIsWrittenAgain) {
  ASSERT_OK_AND_ASSIGN(const auto folder, StateFolder::Open(path));
  Database& database = folder->database();
  ASSERT_OK_AND_ASSIGN(const v1::Job job, database.Job(Submit(database)));
  std::vector<v1::JobEvent> news(2);
  news[0].mutable_progress()->set_steps(5);
  news[1].mutable_evaluation()->set_steps(5);
  ASSERT_OK(database.Record(job, news));
  ASSERT_OK(database.Record(job, {&news[1], 1}));
  ASSERT_OK_AND_ASSIGN(const auto events, database.Events(job.job_id(), 0));
  ASSERT_EQ(events.size(), 3);
  EXPECT_TRUE(events[1].has_progress() && events[2].has_evaluation());
}

TEST_F(Store, RemovesOnlyTheOldUploadsThatNoJobNames) {
  ASSERT_OK_AND_ASSIGN(const auto folder, StateFolder::Open(path));
  const auto upload = [&](std::string text, int hours_ago) {
    std::string sha256 =
        folder->Upload(kAdministrator, [&] { return std::exchange(text, ""); }).value();
    fs::last_write_time(folder->FindUpload(kAdministrator, "model.init_from", sha256).value(),
                        fs::file_time_type::clock::now() - std::chrono::hours(hours_ago));
    return sha256;
  };
  const std::string fresh = upload("a", 23);
  const std::string stale = upload("b", 25);
  v1::JobSpec starting = spec;
  starting.mutable_model()->set_init_from(upload("c", 25));
  ASSERT_OK(folder->database().Insert(NewJob(starting).job, starting, ""));

  ASSERT_OK(folder->SweepUploads());
  EXPECT_OK(folder->FindUpload(kAdministrator, "model.init_from", fresh));
  EXPECT_OK(folder->FindUpload(kAdministrator, "model.init_from", starting.model().init_from()));
  EXPECT_THAT(folder->FindUpload(kAdministrator, "model.init_from", stale),
              FailsWith("has been uploaded"));
}

TEST(FileSystem, KnowsThoseOfANetworkByTheKernelsNumbers) {
  EXPECT_EQ(NetworkFileSystem(NFS_SUPER_MAGIC), "NFS");
  EXPECT_EQ(NetworkFileSystem(SMB_SUPER_MAGIC), "SMB");
  for (const uint32_t local : {EXT4_SUPER_MAGIC, TMPFS_MAGIC, OVERLAYFS_SUPER_MAGIC}) {
    EXPECT_EQ(NetworkFileSystem(local), "");
  }
}

}  // namespace
}  // namespace eligo
