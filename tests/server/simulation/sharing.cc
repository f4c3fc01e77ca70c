#include "tests/server/simulation/sharing.h"

#include <algorithm>
#include <ranges>

#include "absl/strings/str_cat.h"
#include "core/protocol/job_status.h"
#include "tests/server/simulation/checks.h"

namespace eligo::simulation {
namespace {

constexpr int kBacklog = 500;
// Of the backlog's jobs, each of which takes longer.
constexpr absl::Duration kCheckpointInterval = absl::Seconds(1);
// What it takes to save one job, and to load, prepare and assign another.
constexpr absl::Duration kHandOver = absl::Milliseconds(600);

}  // namespace

absl::Status CheckSharing(Cluster& cluster, Timeline& timeline) {
  // So that a job's start is short beside its checkpoints, and no job ends to make room.
  for (Machine* machine : cluster.LiveWorkers()) machine->task_time = absl::Milliseconds(20);
  timeline.RunFor(2 * cluster.settings.worker_timeout);
  v1::JobSpec job = ToyJob(1 + timeline.Below(2), 250);
  job.mutable_checkpoint()->set_every_seconds(absl::ToDoubleSeconds(kCheckpointInterval));
  std::vector<std::string> backlog(kBacklog);
  for (std::string& job_id : backlog) job_id = cluster.Submit(job, "sweeper");
  REQUIRE(timeline.RunUntil([&] { return cluster.Status(backlog.front()).updates() > 20; }));

  for (const bool urgent : {false, true}) {
    const char* what = urgent ? "urgent job behind 500" : "job of another owner behind 500";
    const std::string job_id =
        cluster.Submit(ToyJob(1, 8), urgent ? "sweeper" : "newcomer", urgent ? 1 : 0);
    timeline.Note(absl::StrCat("* ", what, " ", job_id));
    ++cluster.counts[what];
    const auto begun = [&] { return cluster.Status(job_id).updates() > 0; };
    if (!timeline.RunUntil(begun, urgent ? kHandOver : kCheckpointInterval + kHandOver)) {
      return absl::InternalError(absl::StrCat("the ", what, " does not start in time"));
    }
    REQUIRE(timeline.RunUntil([&] { return IsFinal(cluster.Status(job_id).state()); }));
  }

  std::vector<std::string> unbegun;
  for (const std::string& job_id : backlog) {
    if (cluster.Status(job_id).updates() == 0) unbegun.push_back(job_id);
  }
  for (const std::string& job_id : unbegun | std::views::reverse) {
    cluster.SetDesiredState(job_id, DesiredState::kCancel);
  }
  REQUIRE(timeline.RunUntil([&] { return AllOver(cluster); }));
  for (const std::string& job_id : unbegun) cluster.store.runs.erase(job_id);
  for (const auto& [job_id, run] : cluster.store.runs) {
    REQUIRE(run.job.owner() != "sweeper" ||
            std::ranges::none_of(run.news, &v1::JobEvent::has_recovery));
  }
  return absl::OkStatus();
}

}  // namespace eligo::simulation
