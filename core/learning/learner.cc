#include "core/learning/learner.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/resume.h"
#include "core/job/schedule.h"
#include "core/learning/best.h"
#include "core/learning/evaluation_plan.h"
#include "core/learning/tally.h"
#include "core/learning/upkeep.h"

namespace eligo {
namespace {

// A pupil's first steps are random, and what it sees there may be of quite another size than what
// it must learn to tell apart. So at first, the statistics are of its newest steps only.
void ForgetEarlyPlay(const v1::JobSpec& spec, int64_t steps, Moments& observations) {
  constexpr double kRemembered = 512;
  if (!spec.imitation().has_teacher() || spec.model().has_init_from() ||
      observations.count() <= kRemembered ||
      steps >= spec.optimizer().critic_first_steps() / 3 * 2) {
    return;
  }
  observations = Moments::FromParts(kRemembered, observations.mean(), observations.variance());
}

}  // namespace

Checkpoint Learner::Begin(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                          const v1::Platform& platform, const Layout& layout, Weights weights) {
  Checkpoint checkpoint{
      .layout = layout,
      .weights = std::move(weights),
      .optimizer = OptimizerState::Initial(spec.optimizer().kind(), layout.gradient),
      .shards = std::vector<Buffer>(spec.rollout().shards())};
  *checkpoint.header.mutable_spec() = spec;
  *checkpoint.header.mutable_blueprint() = blueprint;
  *checkpoint.header.mutable_platform() = platform;
  return checkpoint;
}

Learner::Learner(const v1::JobSpec& spec, Checkpoint checkpoint, std::string_view build)
    : state_(std::move(checkpoint)), cursor_(spec, state_.header.blueprint()) {
  state_.shards.clear();
  state_.replay = {};
  if (tally().updates() == 0) state_.header.set_coordinator_build(build);
  if (tally().updates() > 0 && !SameSchedules(state_.header.spec(), spec)) {
    MarkInexact("a schedule was changed when the run was resumed");
  }
  if (spec.execution().max_staleness() > 0 && spec.rollout().shards() > 1) {
    MarkInexact("execution.max_staleness lets gradients be applied as they arrive");
  }
  ExtendEvaluations(state_.header.spec(), spec, state_.header.blueprint().task(),
                    *state_.header.mutable_tally());
  *state_.header.mutable_spec() = spec;
}

Learner::Learner(Checkpoint state)
    : state_(std::move(state)), cursor_(spec(), state_.header.blueprint()) {}

absl::StatusOr<Learner::Outcome> Learner::Learn(Batch batch, double seconds) {
  ELIGO_ASSIGN_OR_RETURN(const TensorList gradient, batch.TakeGradient(spec().rollout().shards()));
  Outcome outcome = {.applied =
                         tally().updates() - batch.version <= spec().execution().max_staleness()};
  v1::Tally& counts = *state_.header.mutable_tally();
  if (outcome.applied) {
    AdaptRate(batch.figures);
    if (!cursor_.WarmsUp(counts.steps())) {
      ELIGO_RETURN_IF_ERROR(Apply(gradient, batch.shards * cursor_.samples()));
    }
    counts.set_updates(counts.updates() + 1);
  } else {
    counts.set_dropped_gradients(counts.dropped_gradients() + 1);
  }
  const Figures figures = std::move(batch.figures);
  if (const auto rating = figures.find(kRatingFigure);
      rating != figures.end() && std::isfinite(rating->second.value())) {
    counts.set_rating(rating->second.value());
  }
  if (cursor_.at_boundary()) BeginRollout(std::move(batch));
  EndUpdate(figures, seconds);
  if (cursor_.at_boundary()) EndRollout(outcome);
  return outcome;
}

absl::StatusOr<Learner::Outcome> Learner::Learn(LearnedRollout rollout, double seconds) {
  state_.weights.parameters = std::move(rollout.parameters);
  state_.optimizer = std::move(rollout.optimizer);
  BeginRollout(std::move(rollout.collected));
  for (const auto& [gradient_norm, figures] : rollout.updates) {
    AdaptRate(figures);
    curve_.AddUpdate(gradient_norm);
    state_.header.mutable_tally()->set_updates(tally().updates() + 1);
    EndUpdate(figures, seconds / rollout.updates.size());
  }
  if (rollout.diverging_gradient) {
    AdaptRate(rollout.diverging_figures);
    ELIGO_RETURN_IF_ERROR(
        Apply(*rollout.diverging_gradient, collected_.shards * cursor_.samples()));
  }
  if (rollout.diverging_gradient || rollout.updates.empty() || !cursor_.at_boundary()) {
    return absl::InternalError("the device did not apply the rollout's updates");
  }
  Outcome outcome = {.applied = true};
  EndRollout(outcome);
  return outcome;
}

absl::StatusOr<v1::Evaluation> Learner::Judge(v1::Evaluation evaluation) {
  const std::vector<std::string> keys = MetricKeys(spec().env());
  const auto known = [&](const auto& metric) { return std::ranges::count(keys, metric.first) > 0; };
  if (!std::isfinite(evaluation.mean_return()) ||
      !std::ranges::all_of(evaluation.metrics(), known)) {
    return absl::InvalidArgumentError("its evaluation is not finite, or has other metrics");
  }
  if (evaluation.steps() < 0 ||
      evaluation.steps() >= (int64_t{1} << 62) - tally().evaluation_steps() ||
      evaluation.episodes() < 1 || evaluation.episodes() > spec().evaluation().episodes() ||
      !std::isfinite(evaluation.mean_episode_length())) {
    return absl::InvalidArgumentError("its evaluation miscounts its steps or its episodes");
  }
  state_.header.mutable_tally()->set_evaluation_steps(tally().evaluation_steps() +
                                                      evaluation.steps());
  evaluation.set_updates(tally().updates());
  evaluation.set_steps(tally().steps());
  if (CountEvaluation(evaluation, *state_.header.mutable_tally())) state_.best = state_.weights;
  return evaluation;
}

absl::Status Learner::Apply(const TensorList& gradient, int64_t samples) {
  const auto diverged = [&](std::string_view fault) {
    return absl::OutOfRangeError(absl::StrCat(
        "training diverged in update ", tally().updates() + 1, ", after step ", tally().steps(),
        ": ", fault, ". The update was not applied; try a lower optimizer.learning_rate"));
  };
  const double norm = gradient.Norm() / samples;
  if (!std::isfinite(norm)) {
    return diverged(
        absl::StrCat("the gradient of ", gradient.FindNonFinite().value_or("the model overflows")));
  }
  const v1::OptimizerSpec& optimizer = spec().optimizer();
  const auto now = [&](const v1::Schedule& schedule) {
    return RateFactor(tally()) * ScheduleValue(schedule, tally().steps(), spec().stop().steps());
  };
  const v1::Upkeep& upkeep = state_.header.blueprint().updates().upkeep();
  const double rate = now(optimizer.learning_rate());
  const bool actor_learns =
      cursor_.ActorLearns(tally().steps()) &&
      (tally().steps() >= optimizer.critic_first_steps() || state_.header.blueprint().imitates());
  const StepSize size{.gradient_scale = GradientScale(norm, optimizer.max_gradient_norm(), samples),
                      .learning_rate = rate,
                      .critic_learning_rate = optimizer.has_critic_learning_rate()
                                                  ? now(optimizer.critic_learning_rate())
                                                  : rate,
                      .resting = RestingEntries(upkeep, state_.layout.parameters, actor_learns)};
  ELIGO_RETURN_IF_ERROR(
      Ascend(optimizer, gradient, size, state_.optimizer, state_.weights.parameters));
  KeepUp(upkeep, gradient, samples, state_.weights.parameters);
  if (const auto fault = state_.weights.parameters.FindNonFinite()) {
    return diverged(absl::StrCat("parameter ", *fault));
  }
  curve_.AddUpdate(norm);
  return absl::OkStatus();
}

void Learner::AdaptRate(const Figures& figures) {
  if (!cursor_.adapts_rate()) return;
  const double factor = cursor_.RateFactor(RateFactor(tally()), figures);
  state_.header.mutable_tally()->set_rate_factor(factor);
  curve_.AddFigures({{"optimizer/rate_factor", {factor, 1}}});
}

void Learner::BeginRollout(Batch collected) {
  collected_ = std::move(collected);
  gives_point_ = curve_.TakePoint(tally(), spec().stop().steps());
}

void Learner::EndUpdate(const Figures& figures, double seconds) {
  state_.header.mutable_tally()->set_train_seconds(tally().train_seconds() + seconds);
  curve_.AddFigures(figures);
  if (!cursor_.WarmsUp(tally().steps())) cursor_.Advance(figures);
}

void Learner::EndRollout(Outcome& outcome) {
  ForgetEarlyPlay(spec(), tally().steps(), state_.weights.normalizer.observations);
  for (const Normalizer& shard : collected_.statistics) {
    state_.weights.normalizer.Merge(shard, spec().normalize().version());
  }
  v1::Tally& counts = *state_.header.mutable_tally();
  const bool early = counts.episodes() < kEpisodeWindow;
  const int64_t steps =
      CountRollout(spec().rollout(), collected_.shards, collected_.report, counts);
  curve_.AddRollout(collected_.report, steps);
  if (!spec().has_evaluation() && JudgeTrainingReturn(spec(), steps, counts)) {
    state_.best = state_.weights;
  }

  const bool stage_is_over = StageIsOver(spec(), counts);
  if (gives_point_ || stage_is_over || stopped() || evaluation_due()) {
    outcome.point = curve_.Point(spec().env(), counts);
    MarkPhase(counts.steps() - steps, *outcome.point);
    if (InLastStage(spec(), counts) && MeanMeetsTarget(spec().stop(), counts) &&
        !IsFairMean(spec().rollout(), counts)) {
      (*outcome.point->mutable_figures())[kUnfairMeanFigure] = 1;
    }
  }
  std::vector<std::string>& notices = outcome.notices;
  if (auto notice = curve_.TakeClippingNotice()) notices.push_back(*std::move(notice));
  if (early && counts.episodes() > 0 && (counts.episodes() >= kEpisodeWindow || stopped())) {
    for (const std::string& key : MissingMetrics(spec().env(), counts)) {
      notices.push_back(absl::StrCat("env.metrics names \"", key,
                                     "\", which no step's info had in ",
                                     Plural(counts.episodes(), "episode")));
    }
  }
  const auto stage = [&] {
    return absl::StrCat(counts.stage() + 1, " of ", spec().curriculum_size());
  };
  if (stopped() && !InLastStage(spec(), counts)) {
    notices.push_back(absl::StrCat("the job ended in stage ", stage(),
                                   ", so it never trained on its last; give it more steps"));
  }
  // Even then, so that a run which is extended goes on as a longer one would have.
  if (stage_is_over) {
    BeginNextStage(counts);
    if (!stopped()) {
      notices.push_back(
          absl::StrCat("stage ", stage(), " begins at step ", FormatCount(counts.steps())));
    }
  }
}

void Learner::MarkPhase(int64_t rollout_began, v1::Progress& point) const {
  auto& figures = *point.mutable_figures();
  if (!spec().curriculum().empty()) figures["curriculum/stage"] = tally().stage() + 1;
  if (const int64_t first = spec().optimizer().critic_first_steps(); first > 0) {
    figures["optimizer/critic_first"] = rollout_began < first ? 1 : 0;
  }
}

void Learner::MarkInexact(std::string_view reason) {
  eligo::MarkInexact(reason, *state_.header.mutable_tally());
}

bool Learner::evaluation_due() const {
  return cursor_.at_boundary() && EvaluationDue(spec(), state_.header.blueprint().task(), tally());
}

bool Learner::stopped() const { return cursor_.at_boundary() && ShouldStop(spec(), tally()); }

void Learner::Describe(v1::Job& job) const {
  DescribeTally(spec(), tally(), job);
  job.set_backend(state_.header.blueprint().backend());
}

}  // namespace eligo
