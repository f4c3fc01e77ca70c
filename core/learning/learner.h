#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/learning/batch.h"
#include "core/learning/checkpoint.h"
#include "core/learning/curve_recorder.h"
#include "core/learning/learned_rollout.h"
#include "core/protocol/update_cursor.h"

namespace eligo {

// The half of every algorithm that is the same for all: gradients in, parameters out. Each batch is
// one update. The normaliser, the schedules and the counts of steps and episodes move once a
// rollout, after its last. It knows nothing of workers, and gives the same bits in the coordinator
// and on one of them.
class Learner {
 public:
  struct Outcome {
    bool applied = false;               // Otherwise it was too stale.
    std::optional<v1::Progress> point;  // Of the learning curve, if one is due.
    std::vector<std::string> notices;
  };

  // A job before its first update.
  static Checkpoint Begin(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                          const v1::Platform& platform, const Layout& layout, Weights weights);

  // Goes on under `spec`, which may differ from the checkpoint's as CheckResumable allows, in a
  // coordinator of that build.
  Learner(const v1::JobSpec& spec, Checkpoint checkpoint, std::string_view build);

  // On a worker, which takes the job as the coordinator has it.
  explicit Learner(Checkpoint state);

  // Takes the batch of the next update. `seconds` have passed since the last one. After an
  // error, the learner must not be saved.
  absl::StatusOr<Outcome> Learn(Batch batch, double seconds);
  // The same for all of a rollout's updates, which a device has applied.
  absl::StatusOr<Outcome> Learn(LearnedRollout rollout, double seconds);

  // Between rollouts: goes on from where another learner of the job has come.
  void Replace(Checkpoint state) { state_ = std::move(state); }

  // Takes a worker's evaluation of the present weights, whose `steps` are those that it took, and
  // returns it with the job's counts. Fails if it is malformed.
  absl::StatusOr<v1::Evaluation> Judge(v1::Evaluation evaluation);

  void MarkInexact(std::string_view reason);

  bool evaluation_due() const;
  // Whether it takes no more batches, and whether it has had its last evaluation too.
  bool stopped() const;
  bool done() const { return stopped() && !evaluation_due(); }
  void Describe(v1::Job& job) const;

  const UpdateCursor& cursor() const { return cursor_; }
  // Without the shards' states. It may be saved only at the cursor's boundary.
  const Checkpoint& state() const { return state_; }
  const v1::JobSpec& spec() const { return state_.header.spec(); }
  const v1::Tally& tally() const { return state_.header.tally(); }

 private:
  absl::Status Apply(const TensorList& gradient, int64_t samples);
  void AdaptRate(const Figures& figures);
  void BeginRollout(Batch collected);
  void EndUpdate(const Figures& figures, double seconds);
  void EndRollout(Outcome& outcome);
  void MarkPhase(int64_t rollout_began, v1::Progress& point) const;

  Checkpoint state_;
  UpdateCursor cursor_;
  CurveRecorder curve_;
  Batch collected_;  // Of the rollout under way, without its gradient.
  bool gives_point_ = false;
};

}  // namespace eligo
