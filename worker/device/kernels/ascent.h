// The optimiser's side of a rollout on a device, for every algorithm. It gives the bits that the
// Learner gives on a CPU, so that a job's result does not depend on where its updates are applied.
#pragma once

#include <cstdint>

#include "core/tensor/optimizer_rule.h"
#include "worker/device/kernels/rollout.h"

namespace eligo::device {

struct Ascent {
  struct Shard {
    void* parameters;
    const void* gradient;
    const Total* figures;
    Controls* controls;
  };
  // A tensor that is learned.
  struct Entry {
    int64_t first;            // In the gradient and the moments,
    int64_t first_parameter;  // and in the parameters.
    bool critic_only;
    int64_t steps;  // Before the rollout.
  };
  // The host sets the rates before each rollout, and the rest to zeros.
  struct Progress {
    double learning_rate;
    double critic_learning_rate;
    double rate_factor;

    UpdateIndex next;
    int64_t applied;
    Total limited;  // Over this epoch.
    double gradient_scale;
    bool diverging;
    // The rollout's epochs were cut short, or an update would have diverged. Those that are still
    // queued then change nothing.
    bool ended;
  };

  bool wide;    // Whether the model's values are float64.
  int moments;  // That the optimiser keeps, which tells which it is.
  OptimizerConstants constants;
  double max_gradient_norm;

  // As in v1::UpdatePlan, with each figure's slot or -1.
  int minibatches;
  int64_t sequences;
  int64_t sequence_steps;
  int limited_figure;
  double limit;
  int adapting_figure;
  double adapting_min;
  double adapting_max;

  int64_t shard_count;
  const Shard* shards;
  int64_t entry_count;
  const Entry* entries;
  int64_t size;  // Of the gradient.
  int64_t figure_count;

  Progress* progress;
  void* gradient;  // The shards' sum. It stays that of an update that would have diverged.
  void* first_moment;
  void* second_moment;
  double* lanes;  // [kNormLanes]
  void* steps;    // Room for each entry's AdamStep<double>.

  // By update, up to and with one that would have diverged.
  double* norms;
  Total* figures;  // [updates, figure_count]
};

// Takes one step from the shards' gradients, and gives each shard the new parameters and the next
// update's index.
void Ascend(Operations& device, const Ascent& ascent);

}  // namespace eligo::device
