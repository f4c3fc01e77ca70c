#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/envs/environment.h"

namespace eligo {

struct Finding {
  std::string check;  // One word, for scripts.
  bool passed = true;
  std::string detail;       // What was seen and, if it did not pass, what follows from that.
  double step_seconds = 0;  // Only of `runs`: what a step of one copy took.
};

// Plays the job's environment with random legal actions: 300 steps, or fewer if it is slow. Fails
// on whatever would fail a job. The findings are about what a job would survive:
//
//   runs          Observations and rewards are finite, and masks leave a choice.
//   ends          It has a time limit, or an episode ended.
//   repeats       The same seeds and actions give the same episodes.
//   independent   An environment does alone what it does beside others.
//   restores      A saved batch goes on with the same bits.
//
// The last two are left out if it does not repeat, and `independent` if a shard has one copy.
absl::StatusOr<std::vector<Finding>> CheckConformance(const v1::JobSpec& spec, const v1::Task& task,
                                                      const EnvironmentFactory& make_environment);

}  // namespace eligo
