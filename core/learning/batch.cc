#include "core/learning/batch.h"

#include <algorithm>
#include <utility>

#include "core/base/status_macros.h"
#include "core/formats/progress_csv.h"
#include "core/learning/tally.h"

namespace eligo {
namespace {

// So that those of 4,096 shards can be added.
constexpr int64_t kMostRunningSteps = int64_t{1} << 49;

absl::Status CheckReport(const v1::RolloutReport& report, std::span<const int> shards,
                         int64_t steps) {
  if (report.episodes_size() > kEpisodeWindow || report.episode_count() < report.episodes_size() ||
      report.episode_count() > steps || report.running_steps() < 0 ||
      report.running_steps() > kMostRunningSteps) {
    return absl::InvalidArgumentError("it miscounts its episodes");
  }
  if (!std::ranges::all_of(report.episodes(), [](const auto& each) { return IsSound(each); })) {
    return absl::InvalidArgumentError(
        "an episode's return is not finite, or it has too many metrics");
  }
  const auto possible = [&](int64_t count) { return count >= 0 && count <= steps; };
  if (!std::ranges::all_of(report.clipped_actions(), possible)) {
    return absl::InvalidArgumentError("it miscounts its clipped actions");
  }
  const auto foreign = [&](const v1::Figure& figure) {
    return !std::ranges::binary_search(shards, figure.shard()) || !IsFigureName(figure.name());
  };
  if (std::cmp_greater(report.figures_size(), shards.size() * kMaxFigures) ||
      std::ranges::any_of(report.figures(), foreign)) {
    return absl::InvalidArgumentError("its figures are too many, misnamed or of other shards");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<TensorList> Batch::TakeGradient(int job_shards) {
  ShardSum tree(job_shards);
  for (auto& [subtree, sum] : std::exchange(sums, {})) {
    ELIGO_RETURN_IF_ERROR(tree.Add(subtree, std::move(sum)));
  }
  std::vector<TensorList> whole = tree.Take();
  if (whole.size() != 1) return absl::InternalError("an update lacks some of its shards");
  return std::move(whole.front());
}

BatchBuilder::BatchBuilder(const v1::RolloutSpec& rollout)
    : job_shards_(rollout.shards()),
      shard_steps_(int64_t{rollout.envs_per_shard()} * rollout.steps()) {}

absl::Status BatchBuilder::Add(std::span<const int> shards, bool collected, ToCoordinator answer,
                               const Layout& layout) {
  const std::vector<Subtree> subtrees = Subtrees(shards, job_shards_);
  const size_t sums = subtrees.size();
  const size_t rollouts = collected ? shards.size() : 0;
  v1::RolloutReport& report = *answer.message.mutable_gradients()->mutable_report();
  ELIGO_RETURN_IF_ERROR(CheckCount(answer.attachments, sums + 2 * rollouts));
  ELIGO_RETURN_IF_ERROR(CheckReport(report, shards, shard_steps_ * rollouts));

  for (size_t i = 0; i < sums; ++i) {
    ELIGO_ASSIGN_OR_RETURN(
        TensorList sum, TensorList::FromBuffer(layout.gradient, std::move(answer.attachments[i])));
    batch_.sums.emplace_back(subtrees[i], std::move(sum));
  }
  for (size_t i = 0; i < rollouts; ++i) {
    ELIGO_ASSIGN_OR_RETURN(
        Normalizer statistics,
        layout.ReadNormalizer(std::span(answer.attachments).subspan(sums + 2 * i, 2)));
    statistics_.emplace_back(shards[i], std::move(statistics));
  }
  MergeReport(std::move(report), batch_.report);
  batch_.shards += static_cast<int>(shards.size());
  return absl::OkStatus();
}

Batch BatchBuilder::Take() {
  Batch batch = std::exchange(batch_, {});
  batch.figures = AddUpFigures(batch.report);
  std::ranges::sort(statistics_, {}, &std::pair<int, Normalizer>::first);
  for (auto& [shard, statistics] : statistics_) batch.statistics.push_back(std::move(statistics));
  statistics_.clear();
  return batch;
}

}  // namespace eligo
