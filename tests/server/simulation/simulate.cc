// Runs random jobs through random faults, and holds each outcome to that of a run without any.
//
//   simulate --seeds=100000
//   simulate --replay=4711     runs that seed, and prints all that happens
#include <algorithm>
#include <cmath>
#include <format>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/protocol/job_status.h"
#include "tests/server/simulation/cluster.h"
#include "tests/support/toy_program.h"

// NOLINTBEGIN: the flags' macros.
ABSL_FLAG(uint64_t, seeds, 1000, "How many seeds to run");
ABSL_FLAG(uint64_t, first, 0, "The first of them");
ABSL_FLAG(int64_t, replay, -1, "Run just this seed, and print all that happens");
// NOLINTEND

#define REQUIRE(condition)                             \
  ELIGO_RETURN_IF_ERROR((condition) ? absl::OkStatus() \
                                    : absl::InternalError("this does not hold: " #condition))

namespace eligo::simulation {
namespace {

using Run = MemoryStore::Run;
using Counts = std::map<std::string, int64_t>;

constexpr absl::Duration kStorm = absl::Seconds(2);
// Each must have happened in some seed of a thousand, or the simulation proves too little.
constexpr const char* kMustHappen[] = {"cancel",           "damaged checkpoint",
                                       "disk failure",     "duplicate",
                                       "evaluation",       "hang-up",
                                       "late message",     "pause",
                                       "recovery",         "server crash",
                                       "server halt",      "silent death",
                                       "stale gradient",   "worker crash",
                                       "worker freeze",    "worker leave",
                                       "epochs cut short", "trouble within an epoch"};

bool AllOver(const Cluster& cluster) {
  return cluster.serving() && cluster.coordinator().unfinished_jobs() == 0;
}

// 0 if the job has no such option.
int64_t Option(const v1::JobSpec& job, const char* name) {
  return job.env().options().contains(name) ? job.env().options().at(name).integer() : 0;
}

// The job's run on one thread in fair weather.
const Run& FaultFree(const v1::JobSpec& job) {
  static std::map<std::tuple<int, int64_t, uint64_t, int64_t, int64_t, int64_t>, Run> known;
  const auto [entry, added] = known.try_emplace(
      {job.rollout().shards(), job.stop().steps(), job.seed(), Option(job, "epochs"),
       Option(job, "minibatches"), job.evaluation().every_steps()});
  if (added) {
    Timeline timeline(0);
    Cluster cluster(timeline);
    cluster.StartServer();
    cluster.AddWorker(1);
    const std::string job_id = cluster.Submit(job);
    timeline.RunUntil([&] { return AllOver(cluster); });
    entry->second = cluster.store.runs.at(job_id);
  }
  return entry->second;
}

// Every sample counts once as a step, and once in each epoch of its rollout, in any checkpoint.
absl::Status CheckLedgerOfEpochs(const Checkpoint& checkpoint) {
  const v1::Tally& tally = checkpoint.header.tally();
  const v1::UpdatePlan& plan = checkpoint.header.blueprint().updates();
  const int64_t rollouts = Rollouts(checkpoint.shards.front());
  const int64_t samples = kToySamples * std::ssize(checkpoint.shards);
  for (const Buffer& state : checkpoint.shards) REQUIRE(Rollouts(state) == rollouts);
  REQUIRE(tally.steps() == rollouts * samples);
  REQUIRE(checkpoint.weights.normalizer.returns.count() * kToySamples == tally.steps());

  const std::span<const double> ledger = Ledger(checkpoint.weights.parameters);
  int64_t all_epochs = 0;
  for (int64_t entry = 0; entry < std::ssize(ledger); ++entry) {
    const int64_t epochs = std::lround(ledger[entry / samples * samples]);
    REQUIRE(std::abs(ledger[entry] - epochs) < 1e-9);
    REQUIRE(entry < tally.steps() ? epochs >= 1 && epochs <= plan.epochs() : epochs == 0);
    if (entry % samples == 0) all_epochs += epochs;
  }
  REQUIRE(tally.updates() == all_epochs * plan.minibatches());
  return absl::OkStatus();
}

// No gradient counts twice, and none is missing, in any checkpoint.
absl::Status CheckLedger(const Checkpoint& checkpoint) {
  if (checkpoint.header.blueprint().has_updates()) return CheckLedgerOfEpochs(checkpoint);
  const v1::Tally& tally = checkpoint.header.tally();
  const size_t shards = checkpoint.shards.size();
  int64_t applied = 0;
  for (size_t entry = 0; const double moved : Ledger(checkpoint.weights.parameters)) {
    const int64_t times = std::lround(moved);
    const bool computed = entry / shards < Rollouts(checkpoint.shards[entry % shards]);
    REQUIRE(times == 0 || (times == 1 && computed));
    applied += times;
    ++entry;
  }
  REQUIRE(applied + tally.dropped_gradients() == tally.steps());
  int64_t rollouts = 0;
  for (const Buffer& state : checkpoint.shards) rollouts += Rollouts(state);
  // Asynchronous rounds that are under way at the job's end do not count.
  REQUIRE(rollouts == tally.steps() || tally.steps() == checkpoint.header.spec().stop().steps());
  return absl::OkStatus();
}

absl::Status CheckSameBits(const Run& run, const Run& expected) {
  const Checkpoint& mine = run.newest();
  const Checkpoint& theirs = expected.newest();
  REQUIRE(run.job.bit_exact());
  REQUIRE(mine.weights.parameters.buffer() == theirs.weights.parameters.buffer());
  REQUIRE(mine.weights.normalizer.returns.buffer() == theirs.weights.normalizer.returns.buffer());
  REQUIRE(mine.shards == theirs.shards);
  REQUIRE(run.evaluations == expected.evaluations);
  REQUIRE(mine.best.parameters.buffer() == theirs.best.parameters.buffer());
  REQUIRE(run.job.episodes() == expected.job.episodes());
  REQUIRE(run.job.mean_return() == expected.job.mean_return());
  for (const auto& [steps, point] : run.curve) {
    REQUIRE(point.episodes() == expected.curve.at(steps).episodes());
    REQUIRE(point.mean_return() == expected.curve.at(steps).mean_return());
    REQUIRE(point.updates() == expected.curve.at(steps).updates());
    for (const auto& [name, value] : expected.curve.at(steps).figures())
      REQUIRE(point.figures().at(name) == value);
  }
  return absl::OkStatus();
}

absl::Status Check(const Run& run) {
  for (const auto& [update, checkpoint] : run.checkpoints) {
    ELIGO_RETURN_IF_ERROR(CheckLedger(checkpoint));
  }
  REQUIRE(!run.news.empty() && run.news.back().status().state() == run.job.state());
  if (run.desired == DesiredState::kCancel && run.job.state() == v1::JOB_STATE_CANCELLED) {
    return absl::OkStatus();
  }
  REQUIRE(run.job.state() == v1::JOB_STATE_SUCCEEDED);
  REQUIRE(run.job.steps() == run.spec.stop().steps());
  REQUIRE(run.job.steps() == run.newest().header.tally().steps());
  REQUIRE(run.job.parameters_sha256() == MemoryStore::Hash(run.newest()));
  REQUIRE(run.evaluations.empty() != run.spec.has_evaluation());
  REQUIRE(run.evaluations.empty() || run.evaluations.back().first == run.job.steps());
  if (run.spec.execution().max_staleness() > 0) return absl::OkStatus();
  return CheckSameBits(run, FaultFree(run.spec));
}

// One seed: a storm of faults and of clients' requests, then calm until every job is over.
class Scenario {
 public:
  Scenario(uint64_t seed, bool trace) : timeline_(seed, trace), cluster_(timeline_) {}

  absl::Status Play() {
    cluster_.settings.max_crashes = 1000;  // The faults here are not the jobs'.
    const auto some = [&](double most) { return Chance(0.3) ? 0 : most * timeline_.Fraction(); };
    cluster_.weather = {
        .long_delay = some(0.05), .duplicate = some(0.3), .disk_failure = some(0.5)};
    cluster_.StartServer();
    for (int workers = 1 + Below(3); workers > 0; --workers) AddWorker();
    Submit();
    const absl::Duration pace = absl::Milliseconds(20) + timeline_.UpTo(absl::Milliseconds(300));
    while (timeline_.now() < absl::UnixEpoch() + kStorm) {
      timeline_.RunFor(timeline_.UpTo(pace));
      CountJobsWithinAnEpoch();
      Chance(0.5) ? TroubleWorker() : Chance(0.3) ? TroubleServer() : ActAsClient();
      ELIGO_RETURN_IF_ERROR(CheckSlots());
    }

    timeline_.Note("the storm is over");
    cluster_.weather = {};
    REQUIRE(timeline_.RunUntil([&] { return cluster_.serving(); }));
    if (cluster_.LiveWorkers().empty()) AddWorker();
    for (const auto& [job_id, run] : cluster_.store.runs) {
      if (run.desired == DesiredState::kPause) cluster_.SetDesiredState(job_id, DesiredState::kRun);
    }
    REQUIRE(timeline_.RunUntil([&] { return AllOver(cluster_); }));
    for (const auto& [job_id, run] : cluster_.store.runs) {
      ELIGO_RETURN_IF_ERROR(Annotate(Check(run), job_id));
      cluster_.counts["evaluation"] += std::ssize(run.evaluations);
      cluster_.counts["recovery"] += run.job.recoveries();
      cluster_.counts["stale gradient"] += run.job.dropped_gradients();
      const int64_t most = Option(run.spec, "epochs") * Option(run.spec, "minibatches") *
                           run.job.steps() / kToySamples / run.spec.rollout().shards();
      cluster_.counts["epochs cut short"] += run.job.updates() < most ? 1 : 0;
    }
    return absl::OkStatus();
  }

  uint64_t digest() const { return timeline_.digest(); }
  const Counts& counts() const { return cluster_.counts; }

 private:
  int Below(size_t count) { return timeline_.Below(count); }
  bool Chance(double probability) { return timeline_.Chance(probability); }

  void Announce(const char* what, std::string_view whom = "") {
    ++cluster_.counts[what];
    timeline_.Note(absl::StrCat("* ", what, " ", whom));
  }

  void AddWorker() {
    Machine& machine = cluster_.AddWorker(1 + Below(3));
    machine.task_time = absl::Milliseconds(5 + Below(30));
    Announce("worker join", machine.name());
  }

  void Submit() {
    const int shards = 1 + Below(7);
    const int updates = 4 + 4 * Below(3);
    v1::JobSpec job = ToyJob(shards, updates, Chance(0.3) ? 1 + Below(4) : 0);
    if (Chance(0.5)) {
      const int epochs = 1 + Below(3);
      job = EpochsJob(shards, updates / 4 + 1, epochs, 1 + Below(3));
    }
    job.set_seed(Below(4));
    if (Chance(0.4)) job.mutable_evaluation()->set_every_steps(job.stop().steps() / 3);
    if (Chance(0.5)) job.mutable_checkpoint()->set_every_updates(1 + Below(6));
    if (Chance(0.5)) job.mutable_checkpoint()->set_every_seconds(0.05);
    Announce("job", cluster_.Submit(job));
  }

  void CountJobsWithinAnEpoch() {
    if (!cluster_.serving()) return;
    for (const auto& [job_id, run] : cluster_.store.runs) {
      const int64_t minibatches = std::max<int64_t>(1, Option(run.spec, "minibatches"));
      if (cluster_.Status(job_id).updates() % minibatches != 0)
        ++cluster_.counts["trouble within an epoch"];
    }
  }

  void TroubleWorker() {
    const std::vector<Machine*> live = cluster_.LiveWorkers();
    if (Below(5) >= std::ssize(live)) return AddWorker();
    Machine& machine = *live[Below(live.size())];
    switch (Below(5)) {
      case 0:
        machine.Crash();
        return Announce("worker crash", machine.name());
      case 1:
        machine.Crash(/*silently=*/true);
        return Announce("silent death", machine.name());
      case 2:
        machine.Freeze(timeline_.UpTo(2 * cluster_.settings.worker_timeout));
        return Announce("worker freeze", machine.name());
      case 3:
        machine.HangUp();
        return Announce("hang-up", machine.name());
      default:
        machine.Leave();
        return Announce("worker leave", machine.name());
    }
  }

  void TroubleServer() {
    if (!cluster_.serving()) return;
    if (Chance(0.3)) {
      Announce("server halt");
      cluster_.Post(event::Halt{});
      timeline_.RunUntil([&] { return cluster_.coordinator().at_rest(); }, absl::Seconds(1));
    } else if (Chance(0.5)) {
      // Just as a checkpoint or a job's status has reached the disk.
      const size_t before = Stored();
      timeline_.RunUntil([&] { return Stored() != before; }, absl::Milliseconds(200));
    }
    Announce("server crash");
    cluster_.CrashServer();
    for (auto& [job_id, run] : cluster_.store.runs) {
      if (IsFinal(run.job.state()) || run.checkpoints.size() < 2 || !Chance(0.2)) continue;
      Announce("damaged checkpoint", job_id);
      run.checkpoints.erase(std::prev(run.checkpoints.end()));
    }
    timeline_.After(timeline_.UpTo(absl::Milliseconds(300)), [this] { cluster_.StartServer(); });
  }

  size_t Stored() const {
    size_t count = 0;
    for (const auto& [job_id, run] : cluster_.store.runs) {
      count += run.checkpoints.size() + run.news.size();
    }
    return count;
  }

  void ActAsClient() {
    if (!cluster_.serving()) return;
    const auto& runs = cluster_.store.runs;
    if (runs.size() < 4 && Chance(0.5)) return Submit();
    const auto& [job_id, run] = *std::next(runs.begin(), Below(runs.size()));
    const DesiredState desired = Chance(0.1)                         ? DesiredState::kCancel
                                 : run.desired == DesiredState::kRun ? DesiredState::kPause
                                                                     : DesiredState::kRun;
    constexpr const char* kNames[] = {"resume", "pause", "cancel"};
    if (cluster_.SetDesiredState(job_id, desired))
      Announce(kNames[static_cast<int>(desired)], job_id);
  }

  absl::Status CheckSlots() const {
    if (!cluster_.serving()) return absl::OkStatus();
    for (const v1::Worker& worker : cluster_.coordinator().Workers()) {
      REQUIRE(worker.busy_slots() <= worker.slots());
    }
    return absl::OkStatus();
  }

  Timeline timeline_;
  Cluster cluster_;
};

absl::Status PlaySeed(uint64_t seed, Counts& counts) {
  Scenario scenario(seed, absl::GetFlag(FLAGS_replay) >= 0);
  ELIGO_RETURN_IF_ERROR(scenario.Play());
  for (const auto& [what, count] : scenario.counts()) counts[what] += count;
  if (seed % 20 != 0) return absl::OkStatus();
  Scenario replay(seed, /*trace=*/false);
  REQUIRE(replay.Play().ok() && replay.digest() == scenario.digest());
  return absl::OkStatus();
}

int Simulate(uint64_t first, uint64_t seeds) {
  Counts counts;
  for (uint64_t seed = first; seed < first + seeds; ++seed) {
    absl::Status status;
    try {
      status = PlaySeed(seed, counts);
    } catch (const std::exception& error) {
      status = absl::InternalError(error.what());
    }
    if (status.ok()) continue;
    std::cout << "seed " << seed << ": " << status.message() << "\nsee it with --replay=" << seed
              << "\n";
    return 1;
  }
  for (const auto& [what, count] : counts) std::cout << std::format("{:10}  {}\n", count, what);
  for (const char* what : kMustHappen) {
    if (seeds < 1000 || counts[what] > 0) continue;
    std::cout << "no seed had a " << what << "\n";
    return 1;
  }
  std::cout << seeds << " seeds passed\n";
  return 0;
}

}  // namespace
}  // namespace eligo::simulation

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  absl::ParseCommandLine(count, words);
  if (absl::GetFlag(FLAGS_replay) >= 0)
    return eligo::simulation::Simulate(absl::GetFlag(FLAGS_replay), 1);
  return eligo::simulation::Simulate(absl::GetFlag(FLAGS_first), absl::GetFlag(FLAGS_seeds));
}
