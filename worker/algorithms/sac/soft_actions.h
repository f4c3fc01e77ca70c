#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "core/base/random.h"
#include "eligo/v1/job.pb.h"
#include "worker/algorithms/sac/rule.h"
#include "worker/envs/widths.h"

namespace eligo::sac {

// One number for the continuous part of an action, and one for the discrete part.
using ByPart = std::array<double, 2>;
enum : uint8_t { kAmounts, kChoices };

// The actor's policy for a batch of observations, and one action drawn from each. It allocates only
// when it is made.
template <typename Real>
class SoftActions {
 public:
  SoftActions(const v1::Task& task, const v1::SacSpec& spec, size_t rows);

  // Of all choices. With none there is one option, which is certain.
  struct Options {
    size_t first;
    size_t end;
  };
  Options OptionsOf(size_t choice) const { return {starts_[choice], starts_[choice + 1]}; }

  // `policy` is [rows, policy size]. A choice is drawn only if there are several.
  void Draw(std::span<const Real> policy, std::span<const uint8_t> masks, RandomStream& random);

  std::span<const Real> amounts() const { return amounts_; }
  std::span<const int32_t> choices() const { return choices_; }
  double probability(size_t row, size_t option) const {
    return widths_.options == 0 ? 1 : probabilities_[row * widths_.options + option];
  }
  double entropy(size_t row) const { return entropies_[row]; }
  const ByPart& surplus(size_t row) const { return surpluses_[row]; }

  // The gradient of Q + α·S at one row of the policy. `values` are the Q of that choice's options,
  // and `value_slopes` those of their mean in the amounts.
  void Gradient(size_t row, size_t choice, std::span<const double> values,
                std::span<const Real> value_slopes, const ByPart& alpha,
                std::span<Real> gradient) const;

 private:
  void DrawChoices(size_t row, const Real* logits, const uint8_t* mask, RandomStream& random);
  void DrawAmounts(size_t row, const Real* means, RandomStream& random);

  const Widths widths_;
  const double target_entropy_;
  const double target_share_;
  std::vector<size_t> starts_;  // Of each choice's options, and their end.
  std::vector<bool> constant_;  // By amount: its bounds are equal, so it counts for nothing.

  // Each has a row for each sample.
  std::vector<double> probabilities_;
  std::vector<double> log_probabilities_;
  std::vector<int32_t> choices_;
  std::vector<Squashed> squashed_;
  std::vector<Real> amounts_;
  std::vector<double> entropies_;
  std::vector<ByPart> surpluses_;
};

}  // namespace eligo::sac
