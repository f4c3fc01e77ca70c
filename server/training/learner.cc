#include "server/training/learner.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/resume.h"
#include "core/job/schedule.h"
#include "server/training/best.h"
#include "server/training/tally.h"

namespace eligo {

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
    : state_(std::move(checkpoint)), plan_(spec, state_.header.blueprint()) {
  state_.shards.clear();
  if (tally().updates() == 0) state_.header.set_coordinator_build(build);
  if (tally().updates() > 0 && !SameSchedules(state_.header.spec(), spec)) {
    MarkInexact("a schedule was changed when the run was resumed");
  }
  if (spec.execution().max_staleness() > 0 && spec.rollout().shards() > 1) {
    MarkInexact("execution.max_staleness lets gradients be applied as they arrive");
  }
  *state_.header.mutable_spec() = spec;
}

absl::StatusOr<Learner::Outcome> Learner::Learn(Batch batch, double seconds) {
  ELIGO_ASSIGN_OR_RETURN(const TensorList gradient, batch.TakeGradient(spec().rollout().shards()));
  Outcome outcome = {.applied =
                         tally().updates() - batch.version <= spec().execution().max_staleness()};
  v1::Tally& counts = *state_.header.mutable_tally();
  if (outcome.applied) {
    ELIGO_RETURN_IF_ERROR(Apply(gradient, batch.shards * plan_.samples()));
    counts.set_updates(counts.updates() + 1);
  } else {
    counts.set_dropped_gradients(counts.dropped_gradients() + 1);
  }
  counts.set_train_seconds(counts.train_seconds() + seconds);
  curve_.AddFigures(batch.figures);

  const bool collected = plan_.Next().collects();
  plan_.Advance(batch.figures);
  if (collected) collected_ = std::move(batch);
  if (!plan_.at_boundary()) return outcome;
  Account(collected_, outcome.notices);
  if (collected_.measured || stopped() || evaluation_due()) {
    outcome.point = curve_.Point(spec().env(), tally());
  }
  return outcome;
}

absl::StatusOr<v1::Evaluation> Learner::Judge(v1::Evaluation evaluation) {
  const std::vector<std::string> keys = MetricKeys(spec().env());
  const auto known = [&](const auto& metric) { return std::ranges::count(keys, metric.first) > 0; };
  if (!std::isfinite(evaluation.mean_return()) ||
      !std::ranges::all_of(evaluation.metrics(), known)) {
    return absl::InvalidArgumentError("its evaluation is not finite, or has other metrics");
  }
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
    return ScheduleValue(schedule, tally().steps(), spec().stop().steps());
  };
  const double limit = optimizer.max_gradient_norm();
  const double rate = now(optimizer.learning_rate());
  const StepSize size{.gradient_scale = (limit > 0 && norm > limit ? limit / norm : 1) / samples,
                      .learning_rate = rate,
                      .critic_learning_rate = optimizer.has_critic_learning_rate()
                                                  ? now(optimizer.critic_learning_rate())
                                                  : rate};
  ELIGO_RETURN_IF_ERROR(
      Ascend(optimizer, gradient, size, state_.optimizer, state_.weights.parameters));
  if (const auto fault = state_.weights.parameters.FindNonFinite()) {
    return diverged(absl::StrCat("parameter ", *fault));
  }
  curve_.AddUpdate(norm);
  return absl::OkStatus();
}

void Learner::Account(const Batch& collected, std::vector<std::string>& notices) {
  const int64_t envs = int64_t{collected.shards} * spec().rollout().envs_per_shard();
  const int64_t steps = envs * spec().rollout().steps();
  for (const Normalizer& shard : collected.statistics) state_.weights.normalizer.Merge(shard);
  v1::Tally& counts = *state_.header.mutable_tally();
  const bool early = counts.episodes() < kEpisodeWindow;
  CountRollout(steps, collected.report, counts);
  curve_.AddRollout(collected.report, steps, envs);
  if (!spec().has_evaluation() && JudgeTrainingReturn(spec(), steps, counts)) {
    state_.best = state_.weights;
  }

  if (auto notice = curve_.TakeClippingNotice()) notices.push_back(*std::move(notice));
  if (early && counts.episodes() > 0 && (counts.episodes() >= kEpisodeWindow || stopped())) {
    for (const std::string& key : MissingMetrics(spec().env(), counts)) {
      notices.push_back(absl::StrCat("env.metrics names \"", key,
                                     "\", which no step's info had in ",
                                     Plural(counts.episodes(), "episode")));
    }
  }
}

bool Learner::TakePoint() {
  return plan_.at_boundary() && curve_.TakePoint(tally(), spec().stop().steps());
}

void Learner::MarkInexact(std::string_view reason) {
  eligo::MarkInexact(reason, *state_.header.mutable_tally());
}

bool Learner::evaluation_due() const {
  return plan_.at_boundary() && EvaluationDue(spec(), tally());
}

bool Learner::stopped() const { return plan_.at_boundary() && ShouldStop(spec().stop(), tally()); }

void Learner::Describe(v1::Job& job) const {
  DescribeTally(spec(), tally(), job);
  job.set_backend(state_.header.blueprint().backend());
}

}  // namespace eligo
