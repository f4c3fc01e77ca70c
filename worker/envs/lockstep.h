#pragma once

#include <memory>
#include <string_view>

#include "worker/envs/environment.h"
#include "worker/envs/simulator.h"

namespace eligo {

// For a simulator that takes one order and one seed for its whole batch, as a VectorEnv does. No
// episode has a seed of its own, so none can be played again: Restore abandons them all, and begins
// others from a new seed. `name` is for messages.
std::unique_ptr<Environment> InLockstep(std::unique_ptr<Simulator> simulator, std::string_view name,
                                        const EnvRange& range);

}  // namespace eligo
