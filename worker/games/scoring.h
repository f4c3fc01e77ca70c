// Plays whole games without learning (docs/agents.md).
#pragma once

#include <functional>
#include <memory>

#include "worker/games/minds.h"
#include "worker/rollout/evaluate.h"

namespace eligo {

using Opponent = std::function<absl::StatusOr<std::unique_ptr<Mind>>(const Game&, const EnvRange&)>;

Opponent RandomOpponent();
// It fails with InvalidArgument unless the policy has the game's agents and spaces.
Opponent PolicyOpponent(Policy policy, bool sample);

// With an opponent, the policy takes seat i mod the number of seats in game i, and the return is
// that seat's. Without one it has every seat, and the return is their mean.
Evaluator::Playing PlayingAgainst(Opponent opponent);

}  // namespace eligo
