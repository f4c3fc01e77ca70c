#include "core/learning/best.h"

#include "core/learning/tally.h"
#include "core/protocol/figures.h"
#include "core/protocol/protocol.h"

namespace eligo {
namespace {

constexpr int64_t kPointsPerCandidate = 5;

void TakeBest(v1::Tally& tally) {
  v1::Best& best = *tally.mutable_best();
  best.set_steps(tally.steps());
  if (const std::optional<double> mean = MeanReturn(tally)) best.set_mean_return(*mean);
}

}  // namespace

bool EvaluationDue(const v1::JobSpec& spec, const v1::Tally& tally) {
  const int64_t last = tally.last_evaluation().steps();
  if (!spec.has_evaluation() || tally.steps() == last) return false;
  const int64_t every = spec.evaluation().every_steps();
  return tally.steps() / every > last / every || ShouldStop(spec.stop(), tally);
}

bool CountEvaluation(const v1::Evaluation& evaluation, v1::Tally& tally) {
  *tally.mutable_last_evaluation() = evaluation;
  const bool better =
      !tally.has_best() || evaluation.mean_return() > tally.best().evaluation_return();
  tally.set_evaluations_since_best(better ? 0 : tally.evaluations_since_best() + 1);
  if (!better) return false;
  TakeBest(tally);
  tally.mutable_best()->set_evaluation_return(evaluation.mean_return());
  return true;
}

bool JudgeTrainingReturn(const v1::JobSpec& spec, int64_t rollout_steps, v1::Tally& tally) {
  // The first episodes to end are the shortest, and so no fair sample.
  const int64_t envs = int64_t{spec.rollout().shards()} * spec.rollout().envs_per_shard();
  if (tally.episodes() < kEpisodeWindow + 2 * envs) return false;
  // These rollouts also give a point of the learning curve.
  const int64_t spacing = kPointsPerCandidate * PointSpacing(spec.stop().steps());
  const int64_t begun = tally.steps() - rollout_steps;
  const bool candidate = begun % spacing < rollout_steps || ShouldStop(spec.stop(), tally);
  if (!candidate || (tally.has_best() && MeanReturn(tally) < tally.best().mean_return())) {
    return false;
  }
  TakeBest(tally);
  return true;
}

}  // namespace eligo
