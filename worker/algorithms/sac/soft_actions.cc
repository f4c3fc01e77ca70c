#include "worker/algorithms/sac/soft_actions.h"

#include <algorithm>
#include <cmath>

namespace eligo::sac {

template <typename Real>
SoftActions<Real>::SoftActions(const v1::Task& task, const v1::SacSpec& spec, size_t rows)
    : widths_(task),
      target_entropy_(spec.target_entropy()),
      target_share_(spec.target_entropy_share()),
      starts_{0},
      probabilities_(rows * widths_.options),
      log_probabilities_(probabilities_.size()),
      choices_(rows * widths_.choices),
      squashed_(rows * widths_.amounts),
      amounts_(squashed_.size()),
      entropies_(rows),
      surpluses_(rows) {
  for (const int size : task.discrete().sizes()) starts_.push_back(starts_.back() + size);
  if (widths_.choices == 0) starts_.push_back(1);
  const v1::ContinuousActions& box = ContinuousOf(task);
  for (int i = 0; i < box.low_size(); ++i) constant_.push_back(box.low(i) == box.high(i));
}

template <typename Real>
void SoftActions<Real>::Draw(std::span<const Real> policy, std::span<const uint8_t> masks,
                             RandomStream& random) {
  for (size_t row = 0; row < entropies_.size(); ++row) {
    const Real* const own = &policy[row * (widths_.options + 2 * widths_.amounts)];
    entropies_[row] = 0;
    surpluses_[row] = {};
    DrawChoices(row, own, masks.empty() ? nullptr : &masks[row * widths_.mask], random);
    DrawAmounts(row, own + widths_.options, random);
  }
}

template <typename Real>
void SoftActions<Real>::DrawChoices(size_t row, const Real* logits, const uint8_t* mask,
                                    RandomStream& random) {
  for (size_t choice = 0; choice < widths_.choices; ++choice) {
    const size_t first = starts_[choice];
    const int size = starts_[choice + 1] - first;
    const uint8_t* const legal = mask == nullptr ? nullptr : mask + first;
    double* const logs = &log_probabilities_[row * widths_.options + first];
    double* const shares = &probabilities_[row * widths_.options + first];
    std::copy_n(logits + first, size, logs);
    categorical::Exponents<double>(logs, legal, size, /*sharpness=*/1, logs);
    std::transform(logs, logs + size, shares, [](double x) { return std::exp(x); });
    const double total = categorical::Total(shares, size);
    if (widths_.choices > 1) {
      choices_[row * widths_.choices + choice] =
          std::min(categorical::Draw(shares, size, total, random.Uniform()), size - 1);
    }
    const double log_total = std::log(total);
    double entropy = 0;
    for (int i = 0; i < size; ++i) {
      shares[i] /= total;
      logs[i] -= log_total;
      entropy -= shares[i] * logs[i];
    }
    const int allowed = legal == nullptr ? size : size - std::count(legal, legal + size, 0);
    entropies_[row] += entropy;
    surpluses_[row][kChoices] += entropy - target_share_ * std::log(std::max(allowed, 1));
  }
}

template <typename Real>
void SoftActions<Real>::DrawAmounts(size_t row, const Real* means, RandomStream& random) {
  for (size_t i = 0; i < widths_.amounts; ++i) {
    if (constant_[i]) continue;
    const size_t place = row * widths_.amounts + i;
    squashed_[place] = {means[i], gaussian::Noise::Draw(means[widths_.amounts + i], random)};
    amounts_[place] = squashed_[place].action;
    entropies_[row] += squashed_[place].surprise;
    surpluses_[row][kAmounts] += squashed_[place].surprise - target_entropy_;
  }
}

template <typename Real>
void SoftActions<Real>::Gradient(size_t row, size_t choice, std::span<const double> values,
                                 std::span<const Real> value_slopes, const ByPart& alpha,
                                 std::span<Real> gradient) const {
  const double* const shares = probabilities_.data() + row * widths_.options;
  const double* const logs = log_probabilities_.data() + row * widths_.options;
  for (size_t each = 0; each < widths_.choices; ++each) {
    const auto [first, end] = OptionsOf(each);
    // The one choice that is judged stands for all.
    const auto worth = [&](size_t option) {
      const double value = each == choice ? widths_.choices * values[option - starts_[choice]] : 0;
      return value - alpha[kChoices] * logs[option];
    };
    double mean = 0;
    for (size_t option = first; option < end; ++option) mean += shares[option] * worth(option);
    for (size_t option = first; option < end; ++option) {
      gradient[option] = SoftmaxSlope(shares[option], worth(option), mean);
    }
  }
  const std::span<Real> at_means = gradient.subspan(widths_.options);
  for (size_t i = 0; i < widths_.amounts; ++i) {
    const Squashed& own = squashed_[row * widths_.amounts + i];
    at_means[i] = constant_[i] ? 0 : own.MeanSlope(value_slopes[i], alpha[kAmounts]);
    at_means[widths_.amounts + i] =
        constant_[i] ? 0 : own.LogStdSlope(value_slopes[i], alpha[kAmounts]);
  }
}

template class SoftActions<float>;
template class SoftActions<double>;

}  // namespace eligo::sac
