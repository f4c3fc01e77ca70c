// Which of a job's policies is the best (docs/evaluation.md). Candidates come at fixed step counts,
// so the choice depends on neither the clock nor the workers.
#pragma once

#include <cstdint>

#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

// Each of these returns whether the job's present weights are now the best.

bool CountEvaluation(const v1::Evaluation& evaluation, v1::Tally& tally);

// For a job without evaluations, after a rollout of so many steps.
bool JudgeTrainingReturn(const v1::JobSpec& spec, int64_t rollout_steps, v1::Tally& tally);

}  // namespace eligo
