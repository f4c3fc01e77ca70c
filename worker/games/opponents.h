#pragma once

#include <memory>
#include <vector>

#include "core/base/random.h"
#include "eligo/v1/checkpoint.pb.h"
#include "worker/games/minds.h"
#include "worker/prepared_job.h"

namespace eligo {

// A shard's opponents: a random player, and past selves that are spread evenly over the job so far
// (docs/agents.md). Each goes by the step at which it was taken. Not thread-safe.
class Opponents {
 public:
  static constexpr int64_t kRandomPlayer = 0;

  // The game must outlive it.
  Opponents(const Game& game, const EnvRange& range);

  // The most past selves that it keeps.
  static int Capacity(const Game& game);

  // Before each rollout. It forgets some of the results, and may take the learner in.
  absl::Status Offer(const Snapshot& snapshot);

  // A past self, and more often one that the learner loses to. Nothing if there is none.
  std::optional<int64_t> Draw(RandomStream& random) const;

  // For one that has been dropped, these take the one before.
  Mind& MindOf(int64_t opponent) const { return *minds_[IndexOf(opponent)]; }
  void Count(int64_t opponent, double points);

  // The Elo rating that best explains the learner's recent results.
  double Rating() const;

  const v1::OpponentPool& state() const { return state_; }
  // Fails with DataLoss unless it is a pool of this game.
  absl::Status Restore(v1::OpponentPool state);

 private:
  int IndexOf(int64_t opponent) const;
  absl::Status AddMind(const v1::OpponentPool::Member& member);

  const Game& game_;
  const EnvRange range_;
  const int64_t rollout_steps_;  // Of all shards.
  v1::OpponentPool state_;
  std::vector<std::unique_ptr<PolicyMind>> minds_;  // One for each member.
};

}  // namespace eligo
