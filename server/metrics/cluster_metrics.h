#pragma once

#include "core/metrics/page.h"
#include "core/protocol/job_status.h"
#include "server/coordinator/host.h"
#include "server/store/database.h"

namespace eligo {

// The queue and the workers, as they are now (docs/metrics.md).
inline void WriteClusterMetrics(const Host& host, const Database& database, MetricsPage& page) {
  constexpr Metric kJobs = {"eligo_jobs", "Stored jobs."};
  constexpr Metric kWorkers = {"eligo_workers", "Connected workers."};
  constexpr Metric kSlots = {"eligo_slots", "Slots of the connected workers."};
  constexpr Metric kOwnerJobs = {"eligo_owner_jobs", "A user's unfinished jobs."};
  constexpr Metric kOwnerSlots = {"eligo_owner_slots", "The slots that a user's jobs have."};

  Database::Counts jobs = database.CountJobs();
  for (int number = v1::JOB_STATE_QUEUED; v1::JobState_IsValid(number); ++number) {
    const auto state = static_cast<v1::JobState>(number);
    page.Gauge(kJobs, {{"state", StateName(state)}}, jobs[state]);
  }
  const std::vector<v1::Worker> workers = host.Workers();
  int64_t busy = 0;
  int64_t idle = 0;
  for (const v1::Worker& worker : workers) {
    busy += worker.busy_slots();
    idle += worker.slots() - worker.busy_slots();
  }
  page.Gauge(kWorkers, {}, workers.size());
  page.Gauge(kSlots, {{"state", "busy"}}, busy);
  page.Gauge(kSlots, {{"state", "idle"}}, idle);
  for (const auto& [owner, load] : host.Owners()) {
    page.Gauge(kOwnerJobs, {{"owner", owner}, {"state", "running"}}, load.running_jobs);
    page.Gauge(kOwnerJobs, {{"owner", owner}, {"state", "waiting"}}, load.other_jobs);
    page.Gauge(kOwnerSlots, {{"owner", owner}}, load.slots);
  }
}

}  // namespace eligo
