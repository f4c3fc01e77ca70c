// Runs random jobs through random faults, and holds each outcome to that of a run without any.
//
//   simulate --seeds=100000
//   simulate --replay=4711     runs that seed, and prints all that happens
#include <algorithm>
#include <format>
#include <iostream>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/strings/str_cat.h"
#include "core/protocol/job_status.h"
#include "tests/server/simulation/checks.h"
#include "tests/server/simulation/sharing.h"

// NOLINTBEGIN: the flags' macros.
ABSL_FLAG(uint64_t, seeds, 1000, "How many seeds to run");
ABSL_FLAG(uint64_t, first, 0, "The first of them");
ABSL_FLAG(int64_t, replay, -1, "Run just this seed, and print all that happens");
// NOLINTEND

namespace eligo::simulation {
namespace {

using Counts = std::map<std::string, int64_t>;

constexpr absl::Duration kStorm = absl::Seconds(2);
constexpr absl::Duration kGlance = absl::Milliseconds(20);
constexpr absl::Duration kPatience = absl::Minutes(2);
// Each must have happened in some seed of a thousand, or the simulation proves too little.
constexpr const char* kMustHappen[] = {"cancel",
                                       "damaged checkpoint",
                                       "disk failure",
                                       "duplicate",
                                       "evaluation",
                                       "piece of a replay",
                                       "hang-up",
                                       "late message",
                                       "pause",
                                       "recovery",
                                       "server crash",
                                       "server halt",
                                       "silent death",
                                       "stale gradient",
                                       "worker crash",
                                       "worker freeze",
                                       "worker leave",
                                       "epochs cut short",
                                       "trouble within an epoch",
                                       "hung preparation",
                                       "slow preparation",
                                       "write to a full disk",
                                       "update on a thread",
                                       "job that fits nowhere",
                                       "job that spans workers",
                                       "round of several rollouts",
                                       "job spread for its speed",
                                       "job drawn back to fewer workers",
                                       "updates move to a worker",
                                       "updates move to the coordinator",
                                       "newcomer",
                                       "wait for memory",
                                       "job of another owner behind 500",
                                       "urgent job behind 500"};

// One seed: a storm of faults and of clients' requests, then calm until every job is over. Half of
// the seeds are short of memory, and half have several owners and priorities.
class Scenario {
 public:
  Scenario(uint64_t seed, bool trace) : timeline_(seed, trace), cluster_(timeline_) {}

  absl::Status Play() {
    cluster_.settings.max_crashes = 1000;  // The faults here are not the jobs'.
    const auto some = [&](double most) { return Chance(0.3) ? 0 : most * timeline_.Fraction(); };
    cluster_.weather = {.long_delay = some(0.05),
                        .duplicate = some(0.3),
                        .disk_failure = some(0.5),
                        .slow_preparation = some(0.5)};
    scarce_ = Chance(0.5);
    shared_ = Chance(0.5);
    // The largest job takes 86,000 bytes there.
    if (scarce_ && Chance(0.5)) cluster_.settings.memory_bytes = 90'000 + Below(90'000);
    if (Chance(0.3)) cluster_.settings.most_inline_parameters = 0;
    cluster_.settings.always_spread = Chance(0.4);
    cluster_.settings.shortest_round = timeline_.UpTo(absl::Milliseconds(Chance(0.7) ? 30 : 300));
    cluster_.StartServer();
    for (int workers = 1 + Below(3); workers > 0; --workers) AddWorker();
    Submit();
    const absl::Duration pace = absl::Milliseconds(20) + timeline_.UpTo(absl::Milliseconds(300));
    while (timeline_.now() < absl::UnixEpoch() + kStorm) {
      timeline_.RunFor(timeline_.UpTo(pace));
      CountJobsWithinAnEpoch();
      Chance(0.5) ? TroubleWorker() : Chance(0.3) ? TroubleServer() : ActAsClient();
      if (Chance(cluster_.weather.disk_full ? 0.2 : 0.03)) cluster_.weather.disk_full ^= true;
      ELIGO_RETURN_IF_ERROR(CheckSlots());
    }

    timeline_.Note("the storm is over");
    cluster_.weather = {};
    REQUIRE(timeline_.RunUntil([&] { return cluster_.serving(); }));
    if (cluster_.LiveWorkers().empty()) AddWorker();
    for (const auto& [job_id, run] : cluster_.store.runs) {
      if (run.spec.name() == kHangs) cluster_.SetDesiredState(job_id, DesiredState::kCancel);
      if (run.desired == DesiredState::kPause) cluster_.SetDesiredState(job_id, DesiredState::kRun);
    }
    ELIGO_RETURN_IF_ERROR(CheckProgress());
    if (!AllOver(cluster_)) cluster_.AddWorker(1);  // With room for any job.
    REQUIRE(timeline_.RunUntil([&] { return AllOver(cluster_); }));
    if (shared_ && Chance(0.02)) ELIGO_RETURN_IF_ERROR(CheckSharing(cluster_, timeline_));
    REQUIRE(!cluster_.overbooked);
    for (const auto& [job_id, run] : cluster_.store.runs) {
      ELIGO_RETURN_IF_ERROR(Annotate(Check(run), job_id));
      cluster_.counts["evaluation"] += std::ssize(run.evaluations);
      cluster_.counts["piece of a replay"] += std::ssize(run.pieces);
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
    const int slots = 1 + Below(3);
    Machine& machine =
        cluster_.AddWorker(slots, {.memory_bytes = scarce_ ? 30'000 + Below(200'000) : 0});
    machine.task_time = absl::Milliseconds(5 + Below(30));
    Announce("worker join", machine.name());
  }

  void Submit() {
    const int shards = 1 + Below(7);
    const int max_staleness = Chance(0.3) ? 1 + Below(4) : 0;
    // A long asynchronous job could run past the ledger's end.
    const int updates = max_staleness == 0 && Chance(0.1) ? 32 : 4 + 4 * Below(3);
    v1::JobSpec job = ToyJob(shards, updates, max_staleness);
    if (Chance(0.5)) {
      const int epochs = 1 + Below(3);
      job = EpochsJob(shards, updates / 4 + 1, epochs, 1 + Below(3));
    }
    job.set_seed(Below(4));
    if (job.seed() == 3 && job.execution().max_staleness() == 0) {
      (*job.mutable_env()->mutable_options())["replays"].set_integer(3);
    }
    if (Chance(0.4)) {
      job.mutable_evaluation()->set_every_steps(job.stop().steps() / 3);
      job.mutable_evaluation()->set_episodes(20);
      job.mutable_evaluation()->set_max_episode_steps(1);
    }
    if (job.has_evaluation() && job.seed() % 2 == 0) job.mutable_evaluation()->set_max_share(0.5);
    if (Chance(0.5)) job.mutable_checkpoint()->set_every_updates(1 + Below(6));
    if (Chance(0.5)) job.mutable_checkpoint()->set_every_seconds(0.05);
    if (scarce_) job = Taking(1 + Below(Chance(0.5) ? 10'000 : 50'000), job);
    if (Chance(0.05)) job.set_name(kHangs);
    const std::string owner = AnyOwner();
    Announce("job", cluster_.Submit(job, owner, shared_ && Chance(0.3) ? 1 : 0));
  }

  std::string AnyOwner() { return shared_ ? absl::StrCat("user", Below(3)) : ""; }

  // On the workers as they are, if it were alone.
  bool Fits(const v1::JobSpec& job) {
    const int64_t beside = BytesOnWorker(job, 0);
    const int64_t shard = BytesOnWorker(job, 1) - beside;
    int64_t shards = 0;
    int64_t most = 0;
    for (const Machine* machine : cluster_.LiveWorkers()) {
      const int64_t here = std::max<int64_t>(0, machine->options().memory_bytes - beside) / shard;
      shards += here;
      most = std::max(most, here);
    }
    const int needed = job.rollout().shards();
    if (most < needed)
      ++cluster_.counts[shards < needed ? "job that fits nowhere" : "job that spans workers"];
    return shards >= needed;
  }

  // Every job that fits must finish, even while small ones keep coming to take each free slot.
  absl::Status CheckProgress() {
    std::vector<std::string> due;
    for (const auto& [job_id, run] : cluster_.store.runs) {
      if (run.desired == DesiredState::kCancel || Fits(run.spec)) due.push_back(job_id);
    }
    const bool crowded = scarce_ && Chance(0.5);
    size_t crowd = cluster_.store.runs.size() + 1;
    for (const Machine* machine : cluster_.LiveWorkers()) crowd += machine->options().slots;
    static const v1::JobSpec kSmall = Taking(15'000, ToyJob(1, 8));
    for (const absl::Time end = timeline_.now() + kPatience; !due.empty();) {
      if (timeline_.now() > end) {
        return absl::InternalError(
            absl::StrCat(due.front(), crowded ? " is overtaken for ever: " : " never finishes: ",
                         cluster_.Status(due.front()).waiting_reason()));
      }
      while (crowded && cluster_.coordinator().unfinished_jobs() < crowd) {
        Announce("newcomer", cluster_.Submit(kSmall, AnyOwner()));
      }
      timeline_.RunFor(kGlance);
      std::erase_if(due, [&](const std::string& job_id) {
        return IsFinal(cluster_.store.runs.at(job_id).job.state());
      });
      if (due.empty() || !scarce_) continue;
      if (cluster_.Status(due.back()).waiting_reason().starts_with("older jobs hold memory")) {
        cluster_.counts["wait for memory"] = 1;
      }
    }
    return absl::OkStatus();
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
  bool scarce_ = false;
  bool shared_ = false;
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
