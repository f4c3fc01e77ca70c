#include "core/protocol/update_cursor.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace eligo {

UpdateCursor::UpdateCursor(const v1::JobSpec& spec, const v1::Blueprint& blueprint)
    : plan_(blueprint.updates()),
      sequence_steps_(plan_.whole_sequences() ? spec.rollout().steps() : 1),
      sequences_(int64_t{spec.rollout().envs_per_shard()} *
                 (spec.rollout().steps() / sequence_steps_)),
      rollout_steps_(spec.rollout().shards() * sequences_ * sequence_steps_) {
  if (blueprint.has_updates()) return;
  plan_.set_epochs(1);
  plan_.set_minibatches(1);
}

absl::Status UpdateCursor::Check(const v1::JobSpec& spec, const v1::Blueprint& blueprint) {
  const UpdateCursor cursor(spec, blueprint);
  const v1::UpdatePlan& plan = cursor.plan_;
  if (plan.epochs() < 1 || plan.minibatches() < 1 || plan.minibatches() > cursor.sequences_) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there cannot be ", plan.epochs(), " epochs of ", plan.minibatches(), " minibatches over ",
        cursor.sequences_, plan.whole_sequences() ? " sequences" : " samples"));
  }
  if (plan.replayed_samples() > INT32_MAX) {
    return absl::InvalidArgumentError("an update cannot replay so many samples");
  }
  if (blueprint.has_updates() && spec.execution().max_staleness() > 0) {
    return absl::InvalidArgumentError("an update plan needs execution.max_staleness to be 0");
  }
  return absl::OkStatus();
}

double UpdateCursor::RateFactor(double factor, const Figures& figures) const {
  const auto figure = figures.find(plan_.adapting_figure());
  if (figure == figures.end() || next_.collects()) return factor;
  return AdaptedRateFactor(factor, figure->second.value(), plan_.adapting_min(),
                           plan_.adapting_max());
}

void UpdateCursor::Advance(const Figures& figures) {
  if (const auto figure = figures.find(plan_.limited_figure()); figure != figures.end()) {
    limited_.Add(figure->second);
  }
  if (++next_.minibatch < plan_.minibatches()) return;
  const bool over_limit = std::exchange(limited_, {}).value() > plan_.limit();
  next_ = {.epoch = over_limit ? 0 : (next_.epoch + 1) % plan_.epochs()};
}

}  // namespace eligo
