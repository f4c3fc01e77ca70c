// What random play shows of a game, before it is trained (docs/agents.md).
#pragma once

#include "absl/status/status.h"
#include "worker/games/game.h"

namespace eligo {

// Sets `rivals`, `self_play` and `gamma`. Unless the job settles them, it plays a few random games
// to see how long they are and whether the returns add up to 0. Under `auto`, it fails with
// InvalidArgument if they cannot tell.
absl::Status SurveyGame(Game& game);

}  // namespace eligo
