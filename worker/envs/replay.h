#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>

#include "worker/envs/environment.h"
#include "worker/envs/simulator.h"

namespace eligo {

// An episode is brought back if it has no more than so many steps, or if its log has no more than
// so many bytes and its share of the batch's. A step takes 4 bytes, and 4 for each of its actions.
inline constexpr uint64_t kStepsAlwaysLogged = 10'000;
inline constexpr size_t kEpisodeLogBytes = 8 << 20;
inline constexpr size_t kBatchLogBytes = 64 << 20;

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
