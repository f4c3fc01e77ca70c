#include "core/learning/best.h"

#include "core/learning/tally.h"
#include "core/protocol/figures.h"

namespace eligo {
namespace {

constexpr int64_t kPointsPerCandidate = 5;

void TakeBest(v1::Tally& tally) {
  v1::Best& best = *tally.mutable_best();
  best.set_steps(tally.steps());
  if (const std::optional<double> mean = MeanReturn(tally)) best.set_mean_return(*mean);
  if (tally.has_rating()) best.set_rating(tally.rating());
}

// The return against a random player soon has nothing more to gain, and a rating still has.
bool HasBestRating(const v1::Tally& tally) {
  return !tally.best().has_rating() || tally.rating() > tally.best().rating();
}

}  // namespace

bool CountEvaluation(const v1::Evaluation& evaluation, v1::Tally& tally) {
  // Until training has ended an episode, evaluations cannot know how long theirs need.
  const v1::Evaluation& last = tally.last_evaluation();
  const bool best_was_cut_short = !tally.best().has_mean_return() &&
                                  last.cut_episodes() == last.episodes() &&
                                  evaluation.mean_episode_length() > last.mean_episode_length();
  *tally.mutable_last_evaluation() = evaluation;
  const bool better =
      best_was_cut_short || !tally.best().has_evaluation_return() ||
      (tally.has_rating() ? HasBestRating(tally)
                          : evaluation.mean_return() > tally.best().evaluation_return());
  tally.set_evaluations_since_best(better ? 0 : tally.evaluations_since_best() + 1);
  if (!better) return false;
  TakeBest(tally);
  tally.mutable_best()->set_evaluation_return(evaluation.mean_return());
  return true;
}

bool JudgeTrainingReturn(const v1::JobSpec& spec, int64_t rollout_steps, v1::Tally& tally) {
  // These rollouts also give a point of the learning curve.
  const int64_t spacing = kPointsPerCandidate * PointSpacing(spec.stop().steps());
  const int64_t begun = tally.steps() - rollout_steps;
  const bool candidate = begun % spacing < rollout_steps || ShouldStop(spec, tally);
  if (!candidate || !InLastStage(spec, tally)) return false;
  const bool behind = tally.has_best() && MeanReturn(tally) < tally.best().mean_return();
  const bool better =
      tally.has_rating() ? HasBestRating(tally) : !behind && IsFairMean(spec.rollout(), tally);
  if (!better) return false;
  TakeBest(tally);
  return true;
}

}  // namespace eligo
