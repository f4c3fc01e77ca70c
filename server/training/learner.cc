#include "server/training/learner.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/schedule.h"
#include "core/status_macros.h"
#include "server/training/resume.h"

namespace eligo {
namespace {

// The learning curve has this many points over `stop.steps`, and at least one a second.
constexpr int64_t kCurvePoints = 500;

template <typename Field>
std::optional<double> WindowMean(const v1::Tally& tally, Field field) {
  if (tally.window().empty()) return std::nullopt;
  double sum = 0;
  for (const v1::Episode& episode : tally.window()) sum += (episode.*field)();
  return sum / tally.window_size();
}

}  // namespace

std::optional<double> MeanReturn(const v1::Tally& tally) {
  return WindowMean(tally, &v1::Episode::total_reward);
}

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

Learner::Learner(const v1::JobSpec& spec, Checkpoint checkpoint) : state_(std::move(checkpoint)) {
  state_.shards.clear();
  if (tally().updates() > 0 && !SameSchedules(state_.header.spec(), spec)) {
    MarkInexact("a schedule was changed when the run was resumed");
  }
  if (spec.execution().max_staleness() > 0 && spec.rollout().shards() > 1) {
    MarkInexact("execution.max_staleness lets gradients be applied as they arrive");
  }
  *state_.header.mutable_spec() = spec;
}

absl::StatusOr<bool> Learner::Learn(const Batch& batch, double seconds) {
  const v1::RolloutSpec& rollout = spec().rollout();
  const int64_t envs = std::ssize(batch.statistics) * rollout.envs_per_shard();
  const int64_t steps = envs * rollout.steps();
  const bool fresh = tally().updates() - batch.version <= spec().execution().max_staleness();
  v1::Tally& counts = *state_.header.mutable_tally();
  if (fresh) {
    ELIGO_RETURN_IF_ERROR(Update(batch.gradient, steps));
    counts.set_updates(counts.updates() + 1);
  } else {
    counts.set_dropped_gradients(counts.dropped_gradients() + 1);
  }
  counts.set_train_seconds(counts.train_seconds() + seconds);
  Count(batch, steps);
  if (batch.measured) trace_norm_ = std::sqrt(batch.report.trace_square_sum() / envs);
  return fresh;
}

absl::Status Learner::Update(const TensorList& gradient, int64_t steps) {
  const auto diverged = [&](std::string_view fault) {
    return absl::OutOfRangeError(absl::StrCat(
        "training diverged in update ", tally().updates() + 1, ", after step ", tally().steps(),
        ": ", fault, ". The update was not applied; try a lower optimizer.learning_rate"));
  };
  const double norm = gradient.Norm() / steps;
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
  const StepSize size{.gradient_scale = (limit > 0 && norm > limit ? limit / norm : 1) / steps,
                      .learning_rate = rate,
                      .critic_learning_rate = optimizer.has_critic_learning_rate()
                                                  ? now(optimizer.critic_learning_rate())
                                                  : rate};
  ELIGO_RETURN_IF_ERROR(
      Ascend(optimizer, gradient, size, state_.optimizer, state_.weights.parameters));
  if (const auto fault = state_.weights.parameters.FindNonFinite()) {
    return diverged(absl::StrCat("parameter ", *fault));
  }
  sums_.gradient_norm += norm;
  ++sums_.updates;
  return absl::OkStatus();
}

void Learner::Count(const Batch& batch, int64_t steps) {
  for (const Normalizer& shard : batch.statistics) state_.weights.normalizer.Merge(shard);
  v1::Tally& counts = *state_.header.mutable_tally();
  counts.set_steps(counts.steps() + steps);
  counts.set_episodes(counts.episodes() + batch.report.episode_count());
  auto& window = *counts.mutable_window();
  window.MergeFrom(batch.report.episodes());
  window.DeleteSubrange(0, std::max(0, window.size() - kEpisodeWindow));
  sums_.steps += steps;
  sums_.td_error += batch.report.td_error_sum();
  sums_.entropy += batch.report.entropy_sum();
}

bool Learner::TakePoint() {
  if (tally().steps() < next_point_steps_ && tally().train_seconds() < next_point_seconds_) {
    return false;
  }
  const int64_t spacing = std::max<int64_t>(1, spec().stop().steps() / kCurvePoints);
  next_point_steps_ = (tally().steps() / spacing + 1) * spacing;
  next_point_seconds_ = tally().train_seconds() + 1;
  return true;
}

v1::Progress Learner::Point() {
  v1::Progress point;
  point.set_updates(tally().updates());
  point.set_steps(tally().steps());
  point.set_seconds(tally().train_seconds());
  point.set_episodes(tally().episodes());
  if (const std::optional<double> mean = MeanReturn(tally())) {
    point.set_mean_return(*mean);
    point.set_mean_episode_length(*WindowMean(tally(), &v1::Episode::length));
  }
  point.set_td_error(sums_.td_error / std::max<int64_t>(1, sums_.steps));
  point.set_entropy(sums_.entropy / std::max<int64_t>(1, sums_.steps));
  point.set_gradient_norm(sums_.gradient_norm / std::max<int64_t>(1, sums_.updates));
  point.set_trace_norm(trace_norm_);
  sums_ = {};
  return point;
}

void Learner::MarkInexact(std::string_view reason) {
  if (tally().inexact_reason().empty()) state_.header.mutable_tally()->set_inexact_reason(reason);
}

bool Learner::ReachedTarget() const {
  return spec().stop().has_mean_return() && tally().window_size() == kEpisodeWindow &&
         *MeanReturn(tally()) >= spec().stop().mean_return();
}

bool Learner::done() const {
  return OutOfSteps() || ReachedTarget() ||
         (spec().stop().has_seconds() && tally().train_seconds() >= spec().stop().seconds());
}

void Learner::Describe(v1::Job& job) const {
  job.set_steps(tally().steps());
  job.set_updates(tally().updates());
  job.set_episodes(tally().episodes());
  job.clear_mean_return();
  if (const std::optional<double> mean = MeanReturn(tally())) job.set_mean_return(*mean);
  job.set_reached_target(ReachedTarget());
  const double seconds = tally().train_seconds();
  job.set_train_seconds(seconds);
  job.set_steps_per_second(seconds > 0 ? tally().steps() / seconds : 0);
  job.set_dropped_gradients(tally().dropped_gradients());
  job.set_backend(state_.header.blueprint().backend());

  job.clear_inexact_reason();
  if (!tally().inexact_reason().empty()) {
    job.set_inexact_reason(tally().inexact_reason());
  } else if (done() && !OutOfSteps() && !ReachedTarget()) {
    job.set_inexact_reason("stop.seconds ended it by the clock");
  }
  job.set_bit_exact(!job.has_inexact_reason());
}

}  // namespace eligo
