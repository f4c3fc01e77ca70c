// The arithmetic of a rollout's updates. It is free of Protobuf, so that a device can follow it
// too.
#pragma once

#include <algorithm>
#include <cstdint>

namespace eligo {

struct UpdateIndex {
  // Whether the shards play a new rollout, or go on with the last one.
  constexpr bool collects() const { return epoch == 0 && minibatch == 0; }

  int epoch = 0;
  int minibatch = 0;
};

// One of the parts that a shard's samples are cut into, whose sizes differ by at most one.
struct Minibatch {
  constexpr Minibatch(int64_t samples, int parts, int index)
      : first(samples / parts * index + samples % parts * index / parts),
        size(samples / parts + samples % parts * (index + 1) / parts -
             samples % parts * index / parts) {}

  int64_t first;
  int64_t size;
};

// Counts a job's updates, as if every rollout had given all of its `updates`. `steps` is the job's
// count at the start of this one's rollout.
constexpr int64_t UpdateNumber(int64_t steps, int64_t rollout_steps, int updates, int epoch) {
  return steps / rollout_steps * updates + epoch;
}

constexpr bool ActorLearns(int64_t update_number, int actor_every) {
  return actor_every <= 1 || (update_number + 1) % actor_every == 0;
}

// The factor on the learning rates for an update whose figure has that mean: rsl_rl's rule, whose
// bounds these are at its usual rate of 1e-3.
constexpr double AdaptedRateFactor(double factor, double mean, double min, double max) {
  if (mean > max) return std::max(factor / 1.5, 0.01);
  return mean < min ? std::min(factor * 1.5, 10.0) : factor;
}

}  // namespace eligo
