#include "worker/learn/distribution.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>
#include <utility>
#include <vector>

#include "core/random.h"
#include "worker/learn/kernels.h"

namespace eligo {
namespace {

// Independent softmaxes, one for each choice. With x = (logit − the largest)/temperature:
//
//   p = exp(x)/Σ exp(x)     H = log Σ exp(x) − Σ p·x
//   ∂ log p[a]/∂x = onehot(a) − p     ∂H/∂x = −p·(x − Σ p·x)
//
// kOptions is 0, or the size of the only choice. Loops over so few options cost more than their
// bodies unless the compiler knows their length.
template <typename Real, int kOptions>
class Categorical final : public Distribution<Real> {
 public:
  Categorical(const v1::DiscreteActions& space, const EnvRange& range, size_t steps)
      : range_(range),
        sizes_(space.sizes().begin(), space.sizes().end()),
        step_options_(range.count * std::reduce(sizes_.begin(), sizes_.end(), size_t{0})),
        step_choices_(range.count * sizes_.size()),
        exponents_(steps * step_options_),
        weights_(steps * step_options_),
        totals_(steps * step_choices_),
        actions_(steps * step_choices_),
        uniforms_(step_choices_) {}

  Actions Choose(const Draw& draw, std::span<const Real> policy,
                 std::span<const uint8_t> masks) override {
    const auto exponents = std::span(exponents_).subspan(draw.step * step_options_, step_options_);
    const auto weights = std::span(weights_).subspan(draw.step * step_options_, step_options_);
    const auto actions = std::span(actions_).subspan(draw.step * step_choices_, step_choices_);
    sharpness_ = std::min<double>(1 / draw.temperature, std::numeric_limits<Real>::max());
    if (masks.empty()) {
      Shift(policy, [](size_t) { return true; }, exponents);
    } else {
      Shift(policy, [&](size_t option) { return masks[option] != 0; }, exponents);
    }
    if (draw.greedy) {
      TakeLargest(exponents, actions);
    } else {
      Exp<Real>(exponents, weights);
      Sample(draw, weights, actions);
    }
    return {.discrete = actions};
  }

  double Seeds(std::span<const Real> intensity, std::span<const Real> entropy_weight,
               std::span<Real> seeds) const override {
    double entropy = 0;
    double product = 1;  // Of totals whose logarithms are not yet in `entropy`.
    size_t first = 0;
    size_t choice = 0;
    for (size_t sample = 0; sample < intensity.size(); ++sample) {
      const Real scale = intensity[sample] * sharpness_;
      for (const int size : Sizes()) {
        const Real share = 1 / static_cast<Real>(totals_[choice]);
        const Real* weight = &weights_[first];
        const Real* x = &exponents_[first];
        Real mean = 0;
        for (int i = 0; i < size; ++i) mean += weight[i] * x[i];
        mean *= share;
        for (int i = 0; i < size; ++i) {
          seeds[first + i] =
              -scale * weight[i] * share * (1 + entropy_weight[sample] * (x[i] - mean));
        }
        // The seeds add up to 0. Using that for the option taken keeps 1 − p accurate as p nears 1.
        Real& taken = seeds[first + actions_[choice]];
        taken = 0;
        taken = -std::accumulate(&seeds[first], &seeds[first] + size, Real{0});
        entropy -= mean;
        product *= totals_[choice];
        if (product > 1e290) entropy += std::log(std::exchange(product, 1));
        first += size;
        ++choice;
      }
    }
    return entropy + std::log(product);
  }

 private:
  // Its exponential is exactly 0, and so is its product with that.
  static constexpr Real kImpossible = -1e4;

  auto Sizes() const {
    if constexpr (kOptions == 0) {
      return std::span(sizes_);
    } else {
      return std::array{kOptions};
    }
  }

  template <typename Legal>
  void Shift(std::span<const Real> logits, Legal legal, std::span<Real> exponents) const {
    for (size_t first = 0; first < logits.size();) {
      for (const int size : Sizes()) {
        Real largest = std::numeric_limits<Real>::lowest();
        for (int i = 0; i < size; ++i) {
          if (legal(first + i)) largest = std::max(largest, logits[first + i]);
        }
        for (int i = 0; i < size; ++i) {
          const Real x = (logits[first + i] - largest) * sharpness_;
          exponents[first + i] = legal(first + i) ? std::max(kImpossible, x) : kImpossible;
        }
        first += size;
      }
    }
  }

  void TakeLargest(std::span<const Real> exponents, std::span<int32_t> actions) const {
    for (size_t choice = 0; choice < actions.size(); ++choice) {
      const std::span<const Real> options = exponents.first(sizes_[choice % sizes_.size()]);
      actions[choice] = std::ranges::max_element(options) - options.begin();
      exponents = exponents.subspan(options.size());
    }
  }

  void Sample(const Draw& draw, std::span<const Real> weights, std::span<int32_t> actions) {
    DrawActionUniforms(range_, draw.clock, uniforms_);
    const double* uniform = uniforms_.data();
    const Real* weight = weights.data();
    double* total = &totals_[draw.step * step_choices_];
    int32_t* action = actions.data();
    for (int env = 0; env < range_.count; ++env) {
      for (const int size : Sizes()) {
        *total = std::accumulate(weight, weight + size, 0.0);
        // The threshold is above 0 and below the total, so an option of weight 0 is never taken.
        const double threshold = *uniform++ * *total++;
        double sum = 0;
        int passed = 0;
        for (int i = 0; i < size; ++i) {
          sum += *weight++;
          passed += sum <= threshold ? 1 : 0;
        }
        *action++ = passed;
      }
    }
  }

  const EnvRange range_;
  const std::vector<int> sizes_;
  const size_t step_options_;
  const size_t step_choices_;
  Real sharpness_ = 1;           // 1/temperature
  std::vector<Real> exponents_;  // [steps, envs, options]: x
  std::vector<Real> weights_;    // [steps, envs, options]: exp(x)
  std::vector<double> totals_;   // [steps, envs, choices]
  std::vector<int32_t> actions_;
  std::vector<double> uniforms_;  // [envs, choices]
};

// The policy is the means and then each log σ. For the action mean + σ·ε:
//
//   ∂ log π/∂mean = ε/σ     ∂ log π/∂log σ = ε² − 1     H = Σ log σ + log(2πe)/2
template <typename Real>
class Gaussian final : public Distribution<Real> {
 public:
  Gaussian(const v1::ContinuousActions& space, const EnvRange& range, size_t steps)
      : range_(range),
        size_(space.low_size()),
        draws_(steps * range.count * size_),
        actions_(range.count * size_) {
    // An action is finite even where its bounds are not.
    constexpr float kLargest = std::numeric_limits<float>::max();
    for (const float low : space.low()) low_.push_back(std::max(low, -kLargest));
    for (const float high : space.high()) high_.push_back(std::min(high, kLargest));
  }

  Actions Choose(const Draw& draw, std::span<const Real> policy,
                 std::span<const uint8_t> /*masks*/) override {
    for (size_t env = 0; std::cmp_less(env, range_.count); ++env) {
      RandomStream random(range_.seed, Purpose::kAction, range_.first + env, draw.clock);
      for (size_t i = 0; i < size_; ++i) {
        double action = policy[2 * env * size_ + i];
        if (!draw.greedy) {
          Noise& noise = draws_[draw.step * actions_.size() + env * size_ + i];
          noise.value = random.Normal();
          noise.log_deviation = policy[(2 * env + 1) * size_ + i];
          noise.deviation = std::exp(noise.log_deviation);
          action += noise.deviation * noise.value;
        }
        actions_[env * size_ + i] = std::max(low_[i], std::min(high_[i], action));
      }
    }
    return {.continuous = actions_};
  }

  double Seeds(std::span<const Real> intensity, std::span<const Real> entropy_weight,
               std::span<Real> seeds) const override {
    double entropy = draws_.size() * std::log(2 * std::numbers::pi * std::numbers::e) / 2;
    for (size_t sample = 0; sample < intensity.size(); ++sample) {
      for (size_t i = 0; i < size_; ++i) {
        const Noise& noise = draws_[sample * size_ + i];
        seeds[2 * sample * size_ + i] = intensity[sample] * noise.value / noise.deviation;
        seeds[(2 * sample + 1) * size_ + i] =
            intensity[sample] * (noise.value * noise.value - 1 + entropy_weight[sample]);
        entropy += noise.log_deviation;
      }
    }
    return entropy;
  }

 private:
  struct Noise {
    double value;
    double deviation;
    double log_deviation;
  };

  const EnvRange range_;
  const size_t size_;
  std::vector<double> low_;
  std::vector<double> high_;
  std::vector<Noise> draws_;    // [steps, envs, size]
  std::vector<float> actions_;  // [envs, size]
};

}  // namespace

template <typename Real>
std::unique_ptr<Distribution<Real>> Distribution<Real>::Create(const v1::Task& task,
                                                               const EnvRange& range, int steps) {
  if (task.has_continuous())
    return std::make_unique<Gaussian<Real>>(task.continuous(), range, steps);
  const v1::DiscreteActions& space = task.discrete();
  switch (space.sizes_size() == 1 ? space.sizes(0) : 0) {
    case 2:
      return std::make_unique<Categorical<Real, 2>>(space, range, steps);
    case 3:
      return std::make_unique<Categorical<Real, 3>>(space, range, steps);
    default:
      return std::make_unique<Categorical<Real, 0>>(space, range, steps);
  }
}

template class Distribution<float>;
template class Distribution<double>;

}  // namespace eligo
