#pragma once

#include "core/tensor/moments.h"
#include "core/tensor/normalizer_rule.h"

namespace eligo {

// The running statistics that scale a job's observations and rewards. They are part of the
// snapshot. A part that the job turns off has width 0.
struct Normalizer {
  // Takes in one shard's rollout.
  void Merge(const Normalizer& rollout, int version);

  // What rewards are divided by, and so the unit of the critic's values.
  double ValueUnit(int version) const;

  Moments observations;
  // Discounted, from the episode's start up to each step. For critics whose values have a limited
  // range there is a second column, whose mean is the largest size that a value may need.
  Moments returns;
};

}  // namespace eligo
