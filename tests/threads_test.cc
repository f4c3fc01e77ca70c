// What ThreadSanitizer watches: the thread pool, and a coordinator with workers in one process.
#include <google/protobuf/descriptor.h>

#include <latch>
#include <list>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/thread_pool.h"
#include "server/coordinator/host.h"
#include "server/store/local_run.h"
#include "tests/core/job/jobs.h"
#include "tests/support/temporary_folder.h"
#include "worker/process/local_machine.h"

namespace eligo {
namespace {

class Pool : public testing::TestWithParam<bool> {};
INSTANTIATE_TEST_SUITE_P(Spinning, Pool, testing::Bool());

TEST_P(Pool, RunsEveryTaskOfALaneInEachPostersOrderBeforeItEnds) {
  constexpr int kLanes = 3;
  constexpr int kTasks = 2000;
  std::vector<int> done[kLanes][2];
  {
    ThreadPool pool(GetParam());
    const std::shared_ptr<Lane> lanes[kLanes] = {pool.OpenLane(), pool.OpenLane(), pool.OpenLane()};
    const auto post = [&](int poster) {
      for (int task = 0; task < kTasks; ++task) {
        for (int lane = 0; lane < kLanes; ++lane) {
          lanes[lane]->Post([&list = done[lane][poster], task] { list.push_back(task); });
        }
      }
    };
    const std::jthread other(post, 0);
    post(1);
  }
  std::vector<int> all(kTasks);
  std::iota(all.begin(), all.end(), 0);
  for (const auto& lane : done) EXPECT_THAT(lane, testing::Each(all));
}

TEST_P(Pool, RunsLanesSideBySideAndWhatATaskPostsAfterIt) {
  std::latch both(2);
  std::string order;
  {
    ThreadPool pool(GetParam());
    // This lane is let go, and must not be given out again while its task waits.
    pool.OpenLane()->Post([&] { both.arrive_and_wait(); });
    const std::shared_ptr<Lane> lane = pool.OpenLane();
    lane->Post([&, lane] {
      both.arrive_and_wait();
      lane->Post([&] { order += "inner"; });
      order += "outer, ";
    });
  }
  EXPECT_EQ(order, "outer, inner");
}

TEST(Buffer, LetsEachThreadWriteItsOwnCopy) {
  const Buffer original = Buffer::CopyOf("abc");
  std::vector<Buffer> copies(4, original);
  {
    std::vector<ThreadLane> lanes(4);
    for (int i = 0; i < 4; ++i)
      lanes[i].Post([&copy = copies[i], i] { copy.Mutable<char>()[0] += i; });
  }
  EXPECT_EQ(original.bytes(), "abc");
  for (int i = 0; i < 4; ++i) EXPECT_EQ(copies[i].bytes()[0], 'a' + i);
}

// A worker on threads of its own, connected for as long as this lives.
class Member {
 public:
  Member(Host& host, int threads)
      : host_(host),
        worker_(WithSlots(threads), pool_,
                [this](ToCoordinator envelope) { Deliver(std::move(envelope)); }),
        id_(host.Connect([this](ToWorker envelope) { worker_.Receive(std::move(envelope)); })) {
    Deliver(worker_.Hello());
  }
  ~Member() { host_.Disconnect(id_, "it was unplugged"); }

 private:
  static WorkerOptions WithSlots(int slots) {
    WorkerOptions options = LocalWorkerOptions();
    options.slots = slots;
    return options;
  }

  void Deliver(ToCoordinator envelope) { host_.Post(event::WorkerSaid{id_, std::move(envelope)}); }

  Host& host_;
  ThreadPool pool_;
  Worker worker_;
  const WorkerId id_;
};

class Cluster {
 public:
  explicit Cluster(const std::vector<std::string>& overrides, int64_t most_inline_parameters)
      : run_(LocalRun::Create(folder_.path(), JobWith(kJob, overrides), {}).value()),
        host_(*run_, {.settings = {.worker_timeout = absl::InfiniteDuration(),
                                   .most_inline_parameters = most_inline_parameters}}) {
    host_.Post(run_->job());
  }

  void Join(int threads) { members_.emplace_back(host_, threads); }
  void UnplugOldest() { members_.pop_front(); }

  void Pause() {
    host_.Post(event::DesiredStateChanged{run_->job().job.job_id(), DesiredState::kPause});
  }

  // Returns early if the job ends or is paused.
  v1::Job Await(const std::function<bool(const v1::Job&)>& condition = nullptr) {
    for (uint64_t version = 0;; host_.AwaitRecord(version, absl::Milliseconds(1))) {
      const std::optional<v1::Job> live = host_.Status(run_->job().job.job_id());
      v1::Job recorded = run_->Status();
      if (!live || recorded.state() == v1::JOB_STATE_PAUSED) return recorded;
      if (condition && condition(*live)) return *live;
    }
  }

 private:
  static constexpr std::string_view kJob =
      "model: {mlp: {hidden: [8]}}\nactor_critic: {}\n"
      "rollout: {shards: 5, envs_per_shard: 2, steps: 4}\n"
      "optimizer: {learning_rate: 1e-3}\n"
      "execution: {backend: simd}\n"
      "checkpoint: {every_updates: 40}\n";

  TemporaryFolder folder_;
  std::unique_ptr<LocalRun> run_;
  Host host_;
  std::list<Member> members_;
};

// With updates on threads of their own, and without.
class Updates : public testing::TestWithParam<int64_t> {
 protected:
  // Protobuf builds a file's descriptors on first use, under a lock that ThreadSanitizer cannot
  // see.
  void SetUp() override {
    const auto& pool = *google::protobuf::DescriptorPool::generated_pool();
    for (const char* name :
         {"checkpoint", "job", "model", "round", "rule", "status", "task", "tensor", "worker"}) {
      ASSERT_NE(pool.FindFileByName(absl::StrCat("eligo/v1/", name, ".proto")), nullptr);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(MostInline, Updates, testing::Values(0, INT64_MAX));

TEST_P(Updates, EndWithTheSameBitsWhileWorkersJoinAndAreLost) {
  // It has no end of its own, so it cannot outrun this thread.
  Cluster crowd({"stop.steps=1e12"}, GetParam());
  crowd.Join(3);
  crowd.Await([](const v1::Job& job) { return job.updates() > 50; });
  crowd.Join(2);
  const int64_t joined =
      crowd.Await([](const v1::Job& job) { return job.workers() == 2; }).updates();
  crowd.Await([&](const v1::Job& job) { return job.updates() > joined + 50; });
  crowd.UnplugOldest();
  crowd.Await(
      [&](const v1::Job& job) { return job.recoveries() > 0 && job.updates() > joined + 200; });
  crowd.Pause();
  const v1::Job job = crowd.Await();
  ASSERT_EQ(job.state(), v1::JOB_STATE_PAUSED) << job.error();
  EXPECT_EQ(job.recoveries(), 1);

  Cluster alone({absl::StrCat("stop.steps=", job.steps())}, INT64_MAX);
  alone.Join(1);
  const v1::Job expected = alone.Await();
  EXPECT_EQ(job.updates(), expected.updates()) << expected.error();
  EXPECT_EQ(job.parameters_sha256(), expected.parameters_sha256());
}

TEST_P(Updates, CountEveryStepOfAnAsynchronousJob) {
  Cluster cluster({"stop.steps=8000", "execution.max_staleness=2"}, GetParam());
  cluster.Join(3);
  cluster.Join(2);
  const v1::Job job = cluster.Await();
  EXPECT_EQ(job.state(), v1::JOB_STATE_SUCCEEDED) << job.error();
  EXPECT_EQ(job.updates() + job.dropped_gradients(), 1000);
}

}  // namespace
}  // namespace eligo
