// The imitation term of the actor's objective, under any algorithm (docs/starting.md):
//
//   Σ over choices and legal options of target·log π  −  5·Σ over amounts of (mean − action)²
//
// `target` is the teacher's option, but for the share that `imitation.smoothing` spreads.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "worker/envs/widths.h"
#include "worker/prepared_job.h"
#include "worker/rollout/notebook.h"
#include "worker/rollout/player.h"

namespace eligo {

// Not thread-safe. After an error, only the destructor may be called.
template <typename Real>
class Imitator {
 public:
  // The setup must outlive it.
  Imitator(const JobSetup& setup, const EnvRange& range);

  static double EstimateMemory(const JobSetup& setup);

  // After each rollout, which began at that step of the job with episodes that had come so far.
  absl::Status Study(int64_t steps, const Player<Real>& player,
                     std::span<const EpisodeProgress> before);

  // Adds the term to the gradient of an update of so many samples. Until the actor is to learn from
  // rewards, the term is all of its gradient.
  absl::Status Correct(const Snapshot& snapshot, const Player<Real>& player, int64_t samples,
                       RoundResult& result);

  void Save(std::vector<SectionWriter>& sections) const {
    if (notebook_) notebook_->Save(sections);
  }
  absl::Status Restore(Sections& sections) {
    return notebook_ ? notebook_->Restore(sections) : absl::OkStatus();
  }

 private:
  const Lessons& lessons() const {
    return notebook_ ? notebook_->lessons() : *setup_.demonstrations;
  }

  // These write the slopes at one row of the actor's output, and return its error.
  double ChoiceSlopes(size_t lesson, const Real* logits, Real* slopes) const;
  double AmountSlopes(size_t lesson, const Real* means, bool steers_noise, Real* slopes) const;

  const JobSetup& setup_;
  const EnvRange range_;
  const Widths widths_;
  const std::vector<ActionUnits> units_;
  const Graph actor_;
  std::optional<Notebook> notebook_;  // With a teacher.

  std::unique_ptr<Network<Real>> network_;
  std::vector<size_t> drawn_;
  std::vector<Real> inputs_;
  std::vector<Real> policy_;
  std::vector<Real> slopes_;
  TensorList gradient_;
};

}  // namespace eligo
