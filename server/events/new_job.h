#pragma once

#include <format>
#include <random>

#include "absl/time/clock.h"
#include "core/job/algorithm.h"
#include "server/events/events.h"

namespace eligo {

// A resolved job as it enters the queue, with a random id.
inline event::JobAdded NewJob(const v1::JobSpec& spec) {
  event::JobAdded added{.needs = Needs::Of(spec)};
  std::random_device random;
  added.job.set_job_id(std::format("{:06x}{:06x}", random() >> 8, random() >> 8));
  added.job.set_name(spec.name());
  added.job.set_algorithm(AlgorithmName(spec));
  added.job.set_state(v1::JOB_STATE_QUEUED);
  added.job.mutable_create_time()->set_seconds(absl::ToUnixSeconds(absl::Now()));
  added.job.set_stop_steps(spec.stop().steps());
  added.job.set_bit_exact(true);
  return added;
}

}  // namespace eligo
