#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "worker/prepared_job.h"
#include "worker/rollout/imitator.h"
#include "worker/rollout/player.h"
#include "worker/rollout/saved_shard.h"
#include "worker/rollout/scaling.h"

namespace eligo {

// For a TD error that is not finite. `env` counts over the whole job.
absl::Status TdErrorFault(uint64_t env, uint64_t step, double td_error, double reward,
                          double value);

// The half of a shard that no algorithm owns: it plays rollouts on the CPU, follows their
// episodes, and saves and restores both. Every span here is [steps, envs], of the last rollout. Not
// thread-safe. After an error, only the destructor may be called.
template <typename Real>
class Collector {
 public:
  // The setup must outlive it. `intensity_decay` is what each step multiplies the intensity by.
  Collector(const JobSetup& setup, int shard, double gamma, double intensity_decay = 1);

  // About how many bytes it takes, without its network.
  static double EstimateMemory(const JobSetup& setup);

  // These come first, once each: Open, and then Start with a saved state or an empty one.
  absl::Status Open();
  absl::Status Start(const Buffer& saved, SectionReader read_sections);

  // Plays a rollout, and fills in the result's statistics and episodes.
  absl::Status Collect(const Snapshot& snapshot, const Exploration& exploration,
                       RoundResult& result);
  // Whether that began a new stage, and so cut off all episodes that were under way.
  bool began_stage() const { return began_stage_; }

  // Comes last in each update, whose gradient is summed over so many samples.
  absl::Status Imitate(const Snapshot& snapshot, int64_t samples, RoundResult& result) {
    return imitator_ ? imitator_->Correct(snapshot, *player_, samples, result) : absl::OkStatus();
  }

  // From the critic's `values`, and those of the player's bootstrap observations. An idle step's is
  // 0. Fails, naming the sample, unless all are finite.
  absl::Status ComputeTdErrors(std::span<const Real> values, std::span<const Real> bootstrap_values,
                               std::span<Real> td_errors) const;

  // Of `rows` [steps, envs, width], without those of idle steps.
  template <typename T>
  Moments Measure(std::span<const T> rows, size_t width) const {
    const std::span<const Ending> endings = player_->endings();
    if (!has_idle_steps_ || width == 0) return Moments::Of(rows, width);
    std::vector<T> played;
    played.reserve(rows.size());
    for (size_t i = 0; i < samples_; ++i) {
      if (endings[i] == Ending::kIdle) continue;
      played.insert(played.end(), &rows[i * width], &rows[i * width] + width);
    }
    return Moments::Of(std::span<const T>(played), width);
  }

  absl::StatusOr<Buffer> Save(std::vector<SectionWriter> sections, Spool* spool) const;

  Player<Real>& player() const { return *player_; }
  std::span<const Real> intensities() const { return intensities_; }
  int abandoned_episodes() const { return abandoned_episodes_; }

 private:
  absl::Status RestoreStage(const Buffer& saved);
  absl::Status BeginStage(int stage);
  // Moves each episode's progress through the rollout, and reports those that ended.
  void FollowEpisodes(v1::RolloutReport& report);

  const JobSetup& setup_;
  const EnvRange range_;
  const size_t envs_;
  const size_t samples_;
  const double gamma_;
  const double intensity_decay_;
  std::unique_ptr<Player<Real>> player_;
  std::vector<EpisodeProgress> episodes_;
  int abandoned_episodes_ = 0;
  int64_t stage_ = 0;
  bool began_stage_ = false;
  std::unique_ptr<Imitator<Real>> imitator_;  // Null if the job imitates nothing.

  bool has_idle_steps_ = false;
  RewardScaling reward_scaling_;
  double largest_value_ = 0;  // As Normalizer::returns has it.
  std::vector<double> returns_;
  std::vector<Real> intensities_;
};

}  // namespace eligo
