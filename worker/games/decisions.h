#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "core/protocol/figures.h"
#include "worker/games/match.h"
#include "worker/games/opponents.h"
#include "worker/rollout/episode.h"

namespace eligo {

// What Collector is for one agent. A rollout is the next `envs_per_shard` × `steps` decisions that
// the learner's seats finish, in that order. Not thread-safe. After an error, only the destructor
// may be called.
class DecisionCollector {
 public:
  // The game must outlive it.
  DecisionCollector(const Game& game, int shard);

  // About how many bytes it takes, and its saved state.
  static double EstimateMemory(const Game& game);
  static double EstimateState(const Game& game);

  // Comes first, with a saved state or an empty one.
  absl::Status Start(const Buffer& saved);

  // Plays a rollout, and fills in the result's statistics, episodes and figures. `weights` are the
  // snapshot's, by role.
  absl::Status Collect(const Snapshot& snapshot, std::span<const Weights> weights,
                       RoundResult& result);

  // Of the last rollout.
  const std::vector<v1::Decision>& decisions() const { return rollout_; }
  // For each, the place of its agent's next one in the same episode, or kNone if the rollout lacks
  // that.
  std::vector<int64_t> Successors() const;

  absl::StatusOr<Buffer> Save(Spool* spool) const;
  const EnvRange& range() const { return range_; }
  uint64_t clock() const { return match_->environment().clock(); }
  int abandoned_episodes() const { return abandoned_episodes_; }

 private:
  size_t StreamOf(const v1::Decision& decision) const {
    return decision.env() * game_.seats.size() + decision.seat();
  }
  absl::Status Restore(const Buffer& saved);
  bool IsSound(const v1::Decision& decision, bool finished) const;
  absl::Status BeginStage(int stage);

  void BeginEpisode(int env);
  // Its open decisions are lost, and nothing follows its finished ones.
  void CutOff(int env);
  void Open(const Turns& turns, std::span<const int> rows);
  void Follow(int env);
  void EndEpisode(int env, int step, v1::RolloutReport& report);
  Normalizer Measure(const Normalizer& running, std::span<const Weights> weights) const;

  const Game& game_;
  const EnvRange range_;
  const size_t samples_;
  std::optional<Match> match_;
  const std::unique_ptr<PolicyMind> learner_;
  Opponents pool_;
  int stage_ = 0;
  int abandoned_episodes_ = 0;

  std::vector<v1::GameState::Table> tables_;
  std::vector<EpisodeProgress> episodes_;          // Only their lengths count.
  std::vector<std::optional<v1::Decision>> open_;  // [envs, seats]
  std::vector<v1::Decision> finished_;             // And not yet in a rollout.
  std::vector<v1::Decision> rollout_;
  Figures figures_;
};

}  // namespace eligo
