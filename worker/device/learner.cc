#include "worker/device/learner.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "core/learning/tally.h"
#include "worker/backends/torch_loader.h"
#include "worker/phase_clock.h"

namespace eligo::device {
namespace {

// Each shard computes on its own queue, and the optimiser on another. The host queues all of a
// rollout's updates at once, since the device itself decides which of them count.
class QueuedLearner final : public DeviceLearner {
 public:
  QueuedLearner(std::vector<DeviceShard*> shards, int threads)
      : shards_(std::move(shards)),
        setup_(shards_.front()->setup()),
        rollout_(shards_.front()->rollout()),
        updates_(int64_t{rollout_.epochs} * rollout_.minibatches),
        crew_(shards_.front()->resident() ? 1 : threads) {}

  absl::Status Open() {
    ELIGO_ASSIGN_OR_RETURN(devices_, LoadFromTorch<Devices>());
    ELIGO_ASSIGN_OR_RETURN(device_,
                           devices_->open(setup_.config.device, shards_.front()->make_queue()));
    return device_->Guard([&] { Allocate(); });
  }

  absl::StatusOr<LearnedRollout> Run(const Checkpoint& state) override {
    const Snapshot snapshot = {.weights = state.weights, .steps = state.header.tally().steps()};
    for (DeviceShard* shard : shards_) ELIGO_RETURN_IF_ERROR(shard->Send(snapshot));
    ELIGO_RETURN_IF_ERROR(Send(state));
    ELIGO_RETURN_IF_ERROR(DeviceShard::Play(shards_, [&] { return Wait(); }, crew_));
    for (int64_t update = 0; update < updates_; ++update) ELIGO_RETURN_IF_ERROR(Update(update));
    for (DeviceShard* shard : shards_) ELIGO_RETURN_IF_ERROR(shard->FetchSummary());
    ELIGO_RETURN_IF_ERROR(device_->Guard([&] {
      device_->Download(rollout_.parameters, parameters_);
      for (const Mirrored<std::byte>& moment : moments_) moment.Download();
      progress_.Download();
      norms_.Download();
      figures_.Download();
    }));
    ELIGO_RETURN_IF_ERROR(Wait());
    PhaseClock::Enter(Phase::kAggregation);
    return Result(state.optimizer);
  }

 private:
  void Allocate() {
    Device& device = *device_;
    const Graph& graph = setup_.graph;
    const v1::OptimizerSpec& optimizer = setup_.spec.optimizer();
    const DeviceShard& first = *shards_.front();
    const v1::UpdatePlan& plan = first.recipe().plan;
    std::vector<Ascent::Shard> shards;
    shards.reserve(shards_.size());
    for (const DeviceShard* shard : shards_) {
      const Rollout& own = shard->rollout();
      shards.push_back({own.parameters, own.gradient, own.figures, own.controls});
    }
    for (int entry = 0; entry < graph.gradient.entries(); ++entry) {
      if (!graph.gradient[entry].unset) learned_.push_back(entry);
    }
    const int moments = MomentCount(optimizer.kind());
    const int64_t bytes = graph.gradient.bytes();
    const int64_t figure_count = std::ssize(first.recipe().figures);
    moments_ = {{{device, moments > 1 ? bytes : 0}, {device, moments > 0 ? bytes : 0}}};
    entries_ = {device, std::ssize(learned_)};
    progress_ = {device, 1};
    norms_ = {device, updates_};
    figures_ = {device, updates_ * figure_count};
    parameters_ = device.Pinned<std::byte>(graph.parameters.bytes());
    ascent_ = {.wide = rollout_.wide,
               .moments = moments,
               .constants = ConstantsOf(optimizer),
               .max_gradient_norm = optimizer.max_gradient_norm(),
               .minibatches = rollout_.minibatches,
               .sequences = rollout_.sequences(),
               .sequence_steps = rollout_.sequence_steps,
               .limited_figure = first.SlotOf(plan.limited_figure()),
               .limit = plan.limit(),
               .adapting_figure = first.SlotOf(plan.adapting_figure()),
               .adapting_min = plan.adapting_min(),
               .adapting_max = plan.adapting_max(),
               .shard_count = std::ssize(shards),
               .shards = device.CopyOf<Ascent::Shard>(shards),
               .entry_count = std::ssize(learned_),
               .entries = entries_.there,
               .size = graph.gradient.total_size(),
               .figure_count = figure_count,
               .progress = progress_.there,
               .gradient = device.Allocate<std::byte>(bytes),
               .first_moment = moments_[0].there,
               .second_moment = moments_[1].there,
               .lanes = device.Allocate<double>(kNormLanes),
               .steps = device.Allocate<AdamStep<double>>(learned_.size()),
               .norms = norms_.there,
               .figures = figures_.there};
  }

  absl::Status Send(const Checkpoint& state) {
    const Graph& graph = setup_.graph;
    const auto& [first, second, steps] = state.optimizer;
    if (first.buffer().size() != moments_[0].here.size() ||
        second.buffer().size() != moments_[1].here.size() ||
        std::ssize(steps) != graph.gradient.entries()) {
      return absl::InvalidArgumentError("the optimiser's state does not fit the job");
    }
    std::ranges::copy(first.buffer().As<std::byte>(), moments_[0].here.begin());
    std::ranges::copy(second.buffer().As<std::byte>(), moments_[1].here.begin());
    for (size_t i = 0; const int entry : learned_) {
      entries_.here[i++] = {graph.gradient.offset(entry), graph.parameters.offset(entry),
                            graph.parameters[entry].critic_only, steps[entry]};
    }
    const v1::OptimizerSpec& optimizer = setup_.spec.optimizer();
    const v1::Tally& tally = state.header.tally();
    const double rate = setup_.Scheduled(optimizer.learning_rate(), tally.steps());
    progress_.here[0] = {.learning_rate = rate,
                         .critic_learning_rate =
                             optimizer.has_critic_learning_rate()
                                 ? setup_.Scheduled(optimizer.critic_learning_rate(), tally.steps())
                                 : rate,
                         .rate_factor = RateFactor(tally)};
    return device_->Guard([&] {
      for (const Mirrored<std::byte>& moment : moments_) moment.Upload();
      entries_.Upload();
      progress_.Upload();
    });
  }

  UpdateIndex IndexOf(int64_t update) const {
    return {static_cast<int>(update / rollout_.minibatches),
            static_cast<int>(update % rollout_.minibatches)};
  }

  absl::Status Update(int64_t update) {
    for (DeviceShard* shard : shards_) ELIGO_RETURN_IF_ERROR(shard->Differentiate(IndexOf(update)));
    return device_->Guard([&] {
      Queue& queue = device_->queue();
      for (const DeviceShard* shard : shards_) queue.Follow(shard->queue());
      queue.Repeat(0, [&] { devices_->ascend(*device_, ascent_); });
      for (const DeviceShard* shard : shards_) shard->queue().Follow(queue);
    });
  }

  absl::Status Wait() {
    return device_->Guard([&] {
      for (const DeviceShard* shard : shards_) device_->queue().Follow(shard->queue());
      device_->queue().Wait();
    });
  }

  Figures FiguresOf(int64_t update) const {
    return shards_.front()->Name(figures_.here.subspan(update * ascent_.figure_count),
                                 IndexOf(update));
  }

  absl::StatusOr<LearnedRollout> Result(const OptimizerState& before) {
    const Ascent::Progress& progress = progress_.here[0];
    // Epoch by epoch, so that the fault is the one that would have come first on a CPU.
    const int last_epoch = IndexOf(progress.applied - (progress.diverging ? 0 : 1)).epoch;
    for (int epoch = 0; epoch <= last_epoch; ++epoch) {
      for (DeviceShard* shard : shards_) ELIGO_RETURN_IF_ERROR(shard->CheckFinite(epoch));
    }

    const auto list = [](const Manifest& manifest, std::span<const std::byte> bytes) {
      TensorList copy = TensorList::Uninitialized(manifest);
      std::ranges::copy(bytes, copy.MutableValues<std::byte>().begin());
      return copy;
    };
    const Graph& graph = setup_.graph;
    LearnedRollout learned = {
        .collected = {.shards = static_cast<int>(shards_.size())},
        .parameters = list(graph.parameters, parameters_),
        .optimizer = {list(before.first_moment.manifest(), moments_[0].here),
                      list(before.second_moment.manifest(), moments_[1].here), before.steps}};
    for (const int entry : learned_) learned.optimizer.steps[entry] += progress.applied;
    for (DeviceShard* shard : shards_) {
      v1::RolloutReport report;
      shard->Report(learned.collected.statistics.emplace_back(), report);
      MergeReport(report, learned.collected.report);
    }
    for (int64_t update = 0; update < progress.applied; ++update) {
      learned.updates.push_back({norms_.here[update], FiguresOf(update)});
    }
    if (!progress.diverging) return learned;

    learned.diverging_figures = FiguresOf(progress.applied);
    TensorList& gradient =
        learned.diverging_gradient.emplace(TensorList::Uninitialized(graph.gradient));
    ELIGO_RETURN_IF_ERROR(device_->Guard([&] {
      device_->Download(ascent_.gradient, gradient.MutableValues<std::byte>());
      device_->queue().Wait();
    }));
    return learned;
  }

  const std::vector<DeviceShard*> shards_;
  const JobSetup& setup_;
  const Rollout& rollout_;  // The first shard's.
  const int64_t updates_;   // In a rollout, at most.
  Crew crew_;
  std::vector<int> learned_;  // The entries that have a gradient.

  const Devices* devices_ = nullptr;
  Ascent ascent_{};
  std::array<Mirrored<std::byte>, 2> moments_;
  Mirrored<Ascent::Entry> entries_;
  Mirrored<Ascent::Progress> progress_;
  Mirrored<double> norms_;
  Mirrored<Total> figures_;
  std::span<std::byte> parameters_;  // Pinned.
  std::unique_ptr<Device> device_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceLearner>> MakeLearner(std::span<Shard* const> shards,
                                                           int threads) {
  std::vector<DeviceShard*> own;
  own.reserve(shards.size());
  for (Shard* shard : shards) own.push_back(dynamic_cast<DeviceShard*>(shard));
  if (std::ranges::count(own, nullptr) > 0)
    return absl::InternalError("a shard is not on the device");
  auto learner = std::make_unique<QueuedLearner>(std::move(own), threads);
  ELIGO_RETURN_IF_ERROR(learner->Open());
  return learner;
}

}  // namespace eligo::device
