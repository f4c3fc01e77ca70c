#pragma once

#include <memory>

#include "worker/envs/environment.h"

namespace eligo {

// The same `count` environments, showing their last `length` observations as [length, ...], oldest
// first, with zeros for those before the episode's start. An ended episode's last observation is a
// stack of its own frames. Takes its memory in Start or Restore, so asking for the task is cheap.
//
// If `inner` `repeats_last`, giving the observation before an episode's last in its place, then so
// does this.
std::unique_ptr<Environment> WithHistory(std::unique_ptr<Environment> inner, int count, int length,
                                         bool repeats_last = false);

}  // namespace eligo
