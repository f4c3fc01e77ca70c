// What shows when environments that have been played are reset with their first seeds, and played
// again. Each check takes less than a second, unless single steps are slow, and leaves the play fit
// for nothing else.
#pragma once

#include <chrono>

#include "worker/envs/random_play.h"

namespace eligo {

// How long each of those plays may take.
inline constexpr std::chrono::milliseconds kBriefPlay{250};

// Whether an episode depends on the copy's earlier ones, as when each reset takes the next day of a
// record, or a counter raises the difficulty. One that fails on the way counts too.
bool RemembersEpisodes(RandomPlay& played);

// Whether the actions of idle steps before that clock have an effect, so that those are true steps.
bool IdleStepsAct(RandomPlay& played, uint64_t clock);

}  // namespace eligo
