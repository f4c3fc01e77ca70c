#include "core/protocol/protocol.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/algorithm.h"
#include "core/protocol/update_cursor.h"
#include "core/tensor/manifest_proto.h"

namespace eligo {
namespace {

absl::Status CheckUpkeep(const v1::Upkeep& upkeep, const Layout& layout) {
  const Manifest& tensors = layout.parameters;
  const auto exists = [&](int entry) { return entry >= 0 && entry < tensors.entries(); };
  const auto has_gradient = [&](int entry) {
    return exists(entry) && !layout.gradient[entry].unset;
  };
  const auto is_matrix = [&](int entry) {
    return exists(entry) && tensors[entry].shape.size() == 2;
  };
  const auto alike = [&](int target, int source) {
    return exists(target) && exists(source) && target != source &&
           tensors.size(target) == tensors.size(source);
  };
  const bool fits = std::ranges::all_of(upkeep.statistics(), has_gradient) &&
                    std::ranges::all_of(upkeep.unit_rows(), is_matrix) &&
                    std::ranges::equal(upkeep.targets(), upkeep.sources(), alike);
  return fits ? absl::OkStatus()
              : absl::InvalidArgumentError("its upkeep does not fit its tensors");
}

}  // namespace

absl::Status CheckCount(std::span<const Buffer> attachments, size_t count) {
  if (attachments.size() == count) return absl::OkStatus();
  return absl::InvalidArgumentError(
      absl::StrCat("there are ", attachments.size(), " attachments in place of ", count));
}

absl::StatusOr<Layout> Layout::Of(const v1::JobSpec& spec, const v1::Blueprint& blueprint) {
  ELIGO_RETURN_IF_ERROR(UpdateCursor::Check(spec, blueprint));
  Layout layout;
  ELIGO_ASSIGN_OR_RETURN(layout.parameters, FromProto(blueprint.parameters()));
  ELIGO_ASSIGN_OR_RETURN(layout.gradient, FromProto(blueprint.gradient()));
  ELIGO_RETURN_IF_ERROR(layout.parameters.CheckSameEntries(layout.gradient));
  if (std::ranges::any_of(layout.parameters.tensors(), &TensorInfo::unset)) {
    return absl::InvalidArgumentError("a parameter has no values");
  }
  ELIGO_RETURN_IF_ERROR(CheckUpkeep(blueprint.updates().upkeep(), layout));
  const auto width = [](const v1::Task& task) {
    return std::clamp<int64_t>(ElementCount(task.observation_shape()), 0, kMaxParameters + 1);
  };
  int64_t observation = blueprint.roles().empty() ? width(blueprint.task()) : 0;
  for (const v1::Role& role : blueprint.roles()) observation += width(role.task());
  if (observation < 1 || observation > kMaxParameters) {
    return absl::InvalidArgumentError(absl::StrCat("an observation has ", observation, " values"));
  }
  layout.observation_width = spec.normalize().observations() ? observation : 0;
  layout.return_width = ReturnWidth(spec);
  return layout;
}

absl::StatusOr<Normalizer> Layout::ReadNormalizer(std::span<const Buffer> attachments) const {
  ELIGO_RETURN_IF_ERROR(CheckCount(attachments, 2));
  ELIGO_ASSIGN_OR_RETURN(Moments observations,
                         Moments::FromBuffer(observation_width, attachments[0]));
  ELIGO_ASSIGN_OR_RETURN(Moments returns, Moments::FromBuffer(return_width, attachments[1]));
  return Normalizer{std::move(observations), std::move(returns)};
}

absl::StatusOr<Weights> Layout::ReadWeights(std::span<const Buffer> attachments) const {
  ELIGO_RETURN_IF_ERROR(CheckCount(attachments, 3));
  ELIGO_ASSIGN_OR_RETURN(TensorList values, TensorList::FromBuffer(parameters, attachments[0]));
  ELIGO_ASSIGN_OR_RETURN(Normalizer normalizer, ReadNormalizer(attachments.subspan(1)));
  return Weights{std::move(values), std::move(normalizer)};
}

void Attach(const Normalizer& normalizer, std::vector<Buffer>& attachments) {
  attachments.push_back(normalizer.observations.buffer());
  attachments.push_back(normalizer.returns.buffer());
}

void Attach(const Weights& weights, std::vector<Buffer>& attachments) {
  attachments.push_back(weights.parameters.buffer());
  Attach(weights.normalizer, attachments);
}

void MergeReport(v1::RolloutReport part, v1::RolloutReport& whole) {
  whole.set_episode_count(whole.episode_count() + part.episode_count());
  whole.set_running_steps(whole.running_steps() + part.running_steps());
  auto& clipped = *whole.mutable_clipped_actions();
  clipped.Resize(std::max(clipped.size(), part.clipped_actions_size()), 0);
  for (int i = 0; i < part.clipped_actions_size(); ++i) clipped[i] += part.clipped_actions(i);
  if (whole.figures().empty()) whole.mutable_figures()->Swap(part.mutable_figures());
  whole.mutable_figures()->MergeFrom(part.figures());
  auto& episodes = *whole.mutable_episodes();
  episodes.MergeFrom(part.episodes());
  std::sort(episodes.pointer_begin(), episodes.pointer_end(),
            [](const v1::Episode* a, const v1::Episode* b) {
              return std::pair(a->step(), a->env()) < std::pair(b->step(), b->env());
            });
  episodes.DeleteSubrange(0, std::max(0, episodes.size() - kEpisodeWindow));
}

}  // namespace eligo
