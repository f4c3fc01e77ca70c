#pragma once

#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "server/training/checkpoint.h"

namespace eligo {

// The rollouts of one update: of every shard or, in asynchronous mode, of one.
struct Batch {
  TensorList gradient;
  std::span<const Normalizer> statistics;  // One for each of its shards, in order.
  v1::RolloutReport report;
  int64_t version = 0;    // The update that its snapshot was taken after.
  bool measured = false;  // Whether Learner::TakePoint was true for it.
};

// Over the last 100 episodes; nothing before the first.
std::optional<double> MeanReturn(const v1::Tally& tally);

// The coordinator's half of the learning rule (docs/algorithm.md): gradients in, parameters out. It
// knows nothing of workers.
class Learner {
 public:
  // A job before its first update.
  static Checkpoint Begin(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                          const v1::Platform& platform, const Layout& layout, Weights weights);

  // Goes on under `spec`, which may differ from the checkpoint's as CheckResumable allows.
  Learner(const v1::JobSpec& spec, Checkpoint checkpoint);

  // Counts the batch and, unless it is too stale, applies it. Returns whether it did. `seconds`
  // have passed since the last one. After an error, the learner must not be saved.
  absl::StatusOr<bool> Learn(const Batch& batch, double seconds);

  // Whether the round that is about to start should give a point of the learning curve.
  bool TakePoint();
  // The point for all that was learned since the last one.
  v1::Progress Point();

  // Only the first reason is kept.
  void MarkInexact(std::string_view reason);

  bool done() const;
  void Describe(v1::Job& job) const;

  // Without the shards' states.
  const Checkpoint& state() const { return state_; }
  const v1::JobSpec& spec() const { return state_.header.spec(); }
  const v1::Tally& tally() const { return state_.header.tally(); }

 private:
  absl::Status Update(const TensorList& gradient, int64_t steps);
  void Count(const Batch& batch, int64_t steps);
  bool ReachedTarget() const;
  bool OutOfSteps() const { return tally().steps() >= spec().stop().steps(); }

  Checkpoint state_;

  // Sums since the last point.
  struct {
    int64_t steps = 0;
    int64_t updates = 0;
    double td_error = 0;
    double entropy = 0;
    double gradient_norm = 0;
  } sums_;
  double trace_norm_ = 0;
  int64_t next_point_steps_ = 0;
  double next_point_seconds_ = 0;
};

}  // namespace eligo
