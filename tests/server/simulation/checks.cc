#include "tests/server/simulation/checks.h"

#include <cmath>

#include "tests/support/toy_job.h"

namespace eligo::simulation {
namespace {

using Run = MemoryStore::Run;

// The job's run on one thread in fair weather, with each update applied by the coordinator.
const Run& FaultFree(const v1::JobSpec& job) {
  static std::map<std::tuple<int, int64_t, uint64_t, int64_t, int64_t, int64_t>, Run> known;
  const auto [entry, added] = known.try_emplace(
      {job.rollout().shards(), job.stop().steps(), job.seed(), Option(job, "epochs"),
       Option(job, "minibatches"), job.evaluation().every_steps()});
  if (added) {
    Timeline timeline(0);
    Cluster cluster(timeline);
    cluster.settings.build = "not the worker's";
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
  REQUIRE(run.job.evaluation_steps() == expected.job.evaluation_steps());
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

}  // namespace

bool AllOver(const Cluster& cluster) {
  return cluster.serving() && cluster.coordinator().unfinished_jobs() == 0;
}

int64_t Option(const v1::JobSpec& job, const char* name) {
  return job.env().options().contains(name) ? job.env().options().at(name).integer() : 0;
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

}  // namespace eligo::simulation
