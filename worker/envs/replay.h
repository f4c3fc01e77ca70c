#pragma once

#include <cstdint>
#include <memory>
#include <string_view>

#include "worker/envs/environment.h"
#include "worker/envs/simulator.h"

namespace eligo {

// An episode that has gone on for longer is not brought back.
inline constexpr int64_t kMaxReplaySteps = 10'000;

// The simulator's environments, with a state that can be saved: each episode's number, its actions,
// and a running hash of all that it has shown. Restore resets with the episode's seed and takes the
// actions again. It abandons the episode at the first step whose hash differs, so no environment is
// handed an action that was chosen for another state. It also abandons all but the first episodes
// of environments that `range.remembers`, whose past it cannot bring back.
//
// Seeds are below 2^31, which every seeding function takes. `name` is for messages.
std::unique_ptr<Environment> WithReplay(std::unique_ptr<Simulator> simulator, std::string_view name,
                                        const EnvRange& range);

}  // namespace eligo
