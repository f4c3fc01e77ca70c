// PPO on the decisions of several agents (docs/agents.md).
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "eligo/v1/checkpoint.pb.h"
#include "worker/games/game.h"
#include "worker/prepared_job.h"

namespace eligo::ppo {

// About how many bytes one shard takes.
double GameShardMemory(const Game& game);

// As PreparedJob::StartShard, for an index that exists.
absl::StatusOr<std::unique_ptr<Shard>> StartGameShard(std::shared_ptr<const Game> game, int index,
                                                      const Buffer& state);

}  // namespace eligo::ppo
