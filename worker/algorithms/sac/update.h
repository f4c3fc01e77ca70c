#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "worker/algorithms/sac/judgements.h"
#include "worker/algorithms/sac/replay_buffer.h"
#include "worker/algorithms/sac/soft_actions.h"
#include "worker/prepared_job.h"
#include "worker/rollout/setup.h"

namespace eligo::sac {

// One shard's part of an update: from replayed transitions to the gradient of rule.h. Its
// results do not depend on earlier batches. After an error, only the destructor may be called.
template <typename Real>
class Update {
 public:
  // What an update works on.
  struct Batch {
    const Replayed& replayed;
    std::span<const Real> observations;  // Those of `replayed`, normalised.
    // For each transition, the choice whose options the twins judge.
    std::span<const uint32_t> judged;
    double value_unit;
  };

  // The setup must outlive it. `size` is how many transitions a batch has.
  Update(const JobSetup& setup, size_t size);
  static double EstimateMemory(const JobSetup& setup, size_t size);
  absl::Status Open();

  // It costs nothing if they are the very ones that it has.
  absl::Status SetParameters(const TensorList& parameters, bool with_actor);
  // Each writes its own entries of the gradient, and its figures. The actor's comes after the
  // critics', with the same batch.
  absl::Status ForCritics(const Batch& batch, RandomStream random, RoundResult& result);
  absl::Status ForActor(const Batch& batch, RandomStream random, RoundResult& result);

 private:
  // Draws `actions_`, for the transitions' own observations or else for their successors.
  absl::Status Act(const Batch& batch, bool successors, RandomStream& random);
  // Writes the actions of the first or the second half of `inputs_`.
  template <typename Amount>
  void PutActions(size_t first_row, std::span<const Amount> amounts,
                  std::span<const int32_t> choices, std::span<const uint32_t> judged);
  // Writes the features of `inputs_`, from that row on.
  absl::Status PutFeatures(Network<Real>& features, const Batch& batch, size_t first_row);
  // Runs twins on so many rows of `inputs_`, and has `judgements_` read a batch of them.
  absl::Status Judge(Network<Real>& twins, size_t first_row, size_t rows, size_t first_judged);

  void FindTargets(const Batch& batch, RoundResult& result);
  absl::Status FitTargets(const Batch& batch, RoundResult& result);

  const JobSetup& setup_;
  const SoftModel& model_;
  const TwinShape& shape_;
  const size_t size_;
  // How many rows the twins and their targets see at once. A batch norm needs the transitions and
  // their successors together, so that both have the same statistics.
  const size_t joint_;

  std::unique_ptr<Network<Real>> actor_;
  std::unique_ptr<Network<Real>> features_;
  std::unique_ptr<Network<Real>> target_features_;  // Null if it would be the same.
  std::unique_ptr<Network<Real>> twins_;
  std::unique_ptr<Network<Real>> target_twins_;
  std::unique_ptr<Network<Real>> judge_;
  // Those that the networks have. While they are shared with this copy, nothing can change them.
  Buffer parameters_;
  bool judge_has_them_ = false;

  SoftActions<Real> actions_;
  Judgements<Real> judgements_;
  ByPart alpha_ = {};
  std::vector<Real> policy_;        // The actor's output, or the gradient at it.
  std::vector<Real> feature_rows_;  // Likewise.
  std::vector<Real> inputs_;        // The twins', for the transitions and then their successors.
  std::vector<Real> input_gradient_;
  std::vector<Real> outputs_;  // The twins', or the gradient at them.
  std::vector<Real> mixture_;  // [atoms]
  std::vector<Real> targets_;  // [size, atoms]
  std::vector<double> target_means_;
  std::vector<double> values_;  // Of one choice's options.
};

}  // namespace eligo::sac
