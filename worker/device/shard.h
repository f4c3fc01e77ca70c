// The shard whose rollouts stay on a device, for every algorithm. It saves the same state as one on
// the CPU.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "worker/device/crew.h"
#include "worker/device/device.h"
#include "worker/device/recipe.h"
#include "worker/device/stage.h"
#include "worker/prepared_job.h"

namespace eligo::device {

class DeviceShard final : public Shard {
 public:
  // As PreparedJob::StartShard. The recipe must be that setup's.
  static absl::StatusOr<std::unique_ptr<Shard>> Start(std::shared_ptr<const JobSetup> setup,
                                                      Recipe recipe, int index, const Buffer& state,
                                                      QueueFactory make_queue = {});

  // About how many bytes of the device's memory it takes, with its share of a learner's.
  static double EstimateMemory(const JobSetup& setup, const Recipe& recipe);

  // Run waits once for the device, and Begin once for each step of environments on the host.
  absl::Status Begin(const Snapshot& snapshot) override;
  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override;
  absl::StatusOr<Buffer> Save(Spool* spool) const override;
  int abandoned_episodes() const override { return abandoned_episodes_; }

  // The rest is what those are made of, for a learner. Only Play waits.

  absl::Status Send(const Snapshot& snapshot);
  // Queues a rollout of each shard. Environments on the host step after each `wait`, which must
  // cover all of the shards' queues.
  static absl::Status Play(std::span<DeviceShard* const> shards,
                           absl::FunctionRef<absl::Status()> wait, Crew& crew);
  // Queues that update's gradient. The controls on the device must name it too.
  absl::Status Differentiate(UpdateIndex update);
  // Queues the way here of what the next two need.
  absl::Status FetchSummary();

  // Fails if a number was not finite up to and in that epoch, as a shard on the CPU does.
  absl::Status CheckFinite(int epoch);
  // The rollout's statistics and episodes.
  void Report(Normalizer& statistics, v1::RolloutReport& report);
  // Those of one update's figures, by slot, that it reports.
  Figures Name(std::span<const Total> figures, UpdateIndex update) const;
  // -1 if there is no such figure.
  int SlotOf(std::string_view figure) const;

  const JobSetup& setup() const { return *setup_; }
  const Recipe& recipe() const { return recipe_; }
  const Rollout& rollout() const { return rollout_; }
  const QueueFactory& make_queue() const { return make_queue_; }
  bool resident() const { return stage_->resident(); }
  Queue& queue() const { return device_->queue(); }

 private:
  // What is recorded, each on its own.
  enum class Work : uint8_t {
    kBegin,
    kStep,
    kAct,
    kTake,
    kEnd,
    kFirstEpoch,
    kLaterEpoch,
    kUpdate,
    kMeasure,
    kCount
  };

  DeviceShard(std::shared_ptr<const JobSetup> setup, Recipe recipe, QueueFactory make_queue);

  absl::Status Open(int index);
  void Allocate(const Devices& devices);
  absl::Status Load(const Buffer& saved);
  // Work that is the same for all `cuts` takes none.
  void Repeat(Work kind, absl::FunctionRef<void()> work, int64_t cuts = 0);
  size_t state_bytes() const;

  const std::shared_ptr<const JobSetup> setup_;
  Recipe recipe_;  // With the collector's figures in front.
  const QueueFactory make_queue_;
  std::unique_ptr<CheckedEnvironment> environment_;
  int abandoned_episodes_ = 0;
  bool collected_ = false;
  bool begun_ = false;

  Rollout rollout_{};
  Mirrored<Controls> controls_;
  Mirrored<double> scaling_;
  Mirrored<std::byte> parameters_;
  Mirrored<std::byte> gradient_;
  Mirrored<Total> figures_;
  Mirrored<Summary> summary_;
  Mirrored<double> measures_;  // The actions at their bounds, and then the observations' moments.
  std::optional<Stage> stage_;
  Network* network_ = nullptr;
  std::unique_ptr<Updates> updates_;
  std::unique_ptr<Device> device_;  // Last, so that its work has ended before the rest goes.
};

}  // namespace eligo::device
