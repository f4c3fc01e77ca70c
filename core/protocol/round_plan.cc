#include "core/protocol/round_plan.h"

#include <utility>

#include "absl/strings/str_cat.h"

namespace eligo {

RoundPlan::RoundPlan(const v1::JobSpec& spec, const v1::Blueprint& blueprint)
    : plan_(blueprint.updates()),
      sequence_steps_(plan_.whole_sequences() ? spec.rollout().steps() : 1),
      sequences_(spec.rollout().envs_per_shard() * (spec.rollout().steps() / sequence_steps_)) {
  if (blueprint.has_updates()) return;
  plan_.set_epochs(1);
  plan_.set_minibatches(1);
}

absl::Status RoundPlan::Check(const v1::JobSpec& spec, const v1::Blueprint& blueprint) {
  const RoundPlan rounds(spec, blueprint);
  const v1::UpdatePlan& plan = rounds.plan_;
  if (plan.epochs() < 1 || plan.minibatches() < 1 || plan.minibatches() > rounds.sequences_) {
    return absl::InvalidArgumentError(absl::StrCat(
        "there cannot be ", plan.epochs(), " epochs of ", plan.minibatches(), " minibatches over ",
        rounds.sequences_, plan.whole_sequences() ? " sequences" : " samples"));
  }
  if (blueprint.has_updates() && spec.execution().max_staleness() > 0) {
    return absl::InvalidArgumentError("an update plan needs execution.max_staleness to be 0");
  }
  return absl::OkStatus();
}

void RoundPlan::Advance(const Figures& figures) {
  if (const auto figure = figures.find(plan_.limited_figure()); figure != figures.end()) {
    limited_.Add(figure->second);
  }
  if (++next_.minibatch < plan_.minibatches()) return;
  const bool over_limit = std::exchange(limited_, {}).value() > plan_.limit();
  next_ = {.epoch = over_limit ? 0 : (next_.epoch + 1) % plan_.epochs()};
}

}  // namespace eligo
