#pragma once

#include "core/tensor/moments.h"
#include "core/tensor/normalizer_rule.h"

namespace eligo {

// The running statistics that scale a job's observations and rewards. They are part of the
// snapshot. A part that the job turns off has width 0.
struct Normalizer {
  // Takes in one shard's rollout.
  void Merge(const Normalizer& rollout, int version);

  Moments observations;
  Moments returns;  // Discounted, from the episode's start up to each step.
};

}  // namespace eligo
