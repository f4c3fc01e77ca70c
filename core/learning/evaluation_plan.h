// When a job is evaluated, and how much each evaluation plays (docs/evaluation.md). It follows from
// step counts alone, so it depends on neither the clock nor the workers.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>

#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

// How many copies of the environment play at most, unless the job or the user says.
inline constexpr int kEvaluationCopies = 16;
inline constexpr int64_t kUnlimitedSteps = std::numeric_limits<int64_t>::max();

// Where the episodes of an environment without a time limit are cut off, unless the job or the user
// says. `longest_episode` is training's.
constexpr int64_t DefaultEpisodeCap(int64_t longest_episode) {
  return std::max<int64_t>(10'000, 2 * std::min(longest_episode, kUnlimitedSteps / 2));
}

struct EvaluationPlan {
  int episodes = 1;
  int64_t max_episode_steps = 0;        // For an environment without a time limit.
  int64_t max_steps = kUnlimitedSteps;  // Of all copies together.
  bool affordable = true;               // It leaves enough for those that are to follow.
};

// What `evaluation.max_share` allows all of a job's evaluations.
int64_t EvaluationBudget(const v1::JobSpec& spec);

// The job's next evaluation.
EvaluationPlan PlanEvaluation(const v1::JobSpec& spec, const v1::Task& task,
                              const v1::Tally& tally);

// Whether the job must be evaluated before its next rollout, or before it ends.
bool EvaluationDue(const v1::JobSpec& spec, const v1::Task& task, const v1::Tally& tally);

// For a job that is resumed with a larger budget. If that pays for much better evaluations, it gets
// them, and their scores are not compared with the earlier ones.
void ExtendEvaluations(const v1::JobSpec& before, const v1::JobSpec& spec, const v1::Task& task,
                       v1::Tally& tally);

}  // namespace eligo
