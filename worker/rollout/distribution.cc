#include "worker/rollout/distribution.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "worker/envs/widths.h"
#include "worker/rollout/kernels.h"

namespace eligo {
namespace {

// Independent softmaxes, one for each choice.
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
        exponentials_(steps * step_options_),
        totals_(steps * step_choices_),
        actions_(steps * step_choices_),
        uniforms_(step_choices_) {}

  Actions Choose(const Draw& draw, std::span<const Real> policy,
                 std::span<const uint8_t> masks) override {
    const auto exponents = std::span(exponents_).subspan(draw.step * step_options_, step_options_);
    const auto exponentials =
        std::span(exponentials_).subspan(draw.step * step_options_, step_options_);
    const auto actions = std::span(actions_).subspan(draw.step * step_choices_, step_choices_);
    sharpness_ = categorical::Sharpness<Real>(draw.temperature);
    masks.empty() ? Shift<false>(policy, masks, exponents) : Shift<true>(policy, masks, exponents);
    if (draw.greedy) {
      TakeLargest(exponents, actions);
    } else {
      Exp<Real>(exponents, exponentials);
      Sample(draw, exponentials, actions);
    }
    return {.discrete = actions};
  }

  double Gradient(std::span<const Objective<Real>> objectives,
                  std::span<Real> gradient) const override {
    double entropy = 0;
    double product = 1;  // Of totals whose logarithms are not yet in `entropy`.
    size_t first = 0;
    size_t choice = 0;
    for (Objective<Real> objective : objectives) {
      objective.scale *= sharpness_;  // From the exponents to the logits.
      for (const int size : Sizes()) {
        entropy -=
            categorical::Gradient(&exponents_[first], &exponentials_[first], size, totals_[choice],
                                  actions_[choice], objective, &gradient[first]);
        product *= totals_[choice];
        if (product > 1e290) entropy += std::log(std::exchange(product, 1));
        first += size;
        ++choice;
      }
    }
    return entropy + std::log(product);
  }

  void Recall(DrawnActions& drawn) const override {
    std::ranges::copy(actions_, drawn.discrete.begin());
    size_t first = 0;
    size_t choice = 0;
    for (double& log_probability : drawn.log_probabilities) {
      for (const int size : Sizes()) {
        const double total = totals_[choice];
        log_probability += categorical::LogProbability(&exponents_[first], total, actions_[choice]);
        drawn.entropy +=
            std::log(total) -
            categorical::MeanExponent(&exponents_[first], &exponentials_[first], size, total);
        first += size;
        ++choice;
      }
    }
  }

 private:
  auto Sizes() const {
    if constexpr (kOptions == 0) {
      return std::span(sizes_);
    } else {
      return std::array{kOptions};
    }
  }

  template <bool kMasked>
  void Shift(std::span<const Real> logits, std::span<const uint8_t> masks,
             std::span<Real> exponents) const {
    for (size_t first = 0; first < logits.size();) {
      for (const int size : Sizes()) {
        categorical::Exponents(&logits[first], kMasked ? &masks[first] : nullptr, size, sharpness_,
                               &exponents[first]);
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

  void Sample(const Draw& draw, std::span<const Real> exponentials, std::span<int32_t> actions) {
    DrawActionUniforms(range_, draw.clock, uniforms_);
    const double* uniform = uniforms_.data();
    const Real* options = exponentials.data();
    double* total = &totals_[draw.step * step_choices_];
    int32_t* action = actions.data();
    for (int env = 0; env < range_.count; ++env) {
      for (const int size : Sizes()) {
        *total = categorical::Total(options, size);
        *action++ = categorical::Draw(options, size, *total++, *uniform++);
        options += size;
      }
    }
  }

  const EnvRange range_;
  const std::vector<int> sizes_;
  const size_t step_options_;
  const size_t step_choices_;
  Real sharpness_ = 1;              // 1/temperature
  std::vector<Real> exponents_;     // [steps, envs, options]: x
  std::vector<Real> exponentials_;  // [steps, envs, options]: exp(x)
  std::vector<double> totals_;      // [steps, envs, choices]
  std::vector<int32_t> actions_;
  std::vector<double> uniforms_;  // [envs, choices]
};

// The policy is the means and then each log σ.
template <typename Real>
class Gaussian final : public Distribution<Real> {
 public:
  // An action's `choices` take the first draws of its stream.
  Gaussian(std::vector<ActionUnits> units, const EnvRange& range, size_t steps, bool squashed,
           int choices = 0)
      : range_(range),
        squashed_(squashed),
        choices_(choices),
        size_(units.size()),
        units_(std::move(units)),
        draws_(steps * range.count * size_),
        unclipped_(draws_.size()),
        actions_(range.count * size_) {}

  Actions Choose(const Draw& draw, std::span<const Real> policy,
                 std::span<const uint8_t> /*masks*/) override {
    for (size_t env = 0; std::cmp_less(env, range_.count); ++env) {
      RandomStream random(range_.seed, Purpose::kAction, range_.first + env, draw.clock);
      for (int i = 0; i < choices_; ++i) random.Uniform();
      RandomStream held(range_.seed, Purpose::kHeldNoise, range_.first + env,
                        draw.clock / kHoldSteps);
      for (size_t i = 0; i < size_; ++i) {
        double action = policy[2 * env * size_ + i];
        if (!draw.greedy) {
          const size_t place = draw.step * actions_.size() + env * size_ + i;
          draws_[place] = gaussian::Noise::Draw(policy[(2 * env + 1) * size_ + i], random);
          if (draw.held_noise > 0) draws_[place].Blend(held.Normal(), draw.held_noise);
          action = unclipped_[place] = draws_[place].Action(action);
        }
        actions_[env * size_ + i] =
            units_[i].ForEnvironment(squashed_ ? std::tanh(action) : action);
      }
    }
    return {.continuous = actions_};
  }

  double Gradient(std::span<const Objective<Real>> objectives,
                  std::span<Real> gradient) const override {
    double entropy = 0;
    for (size_t sample = 0; sample < objectives.size(); ++sample) {
      Real* const row = &gradient[2 * sample * size_];
      for (size_t i = 0; i < size_; ++i) {
        const gaussian::Noise& noise = draws_[sample * size_ + i];
        noise.Gradient(objectives[sample], row[i], row[size_ + i]);
        entropy += noise.Entropy();
      }
    }
    return entropy;
  }

  void Recall(DrawnActions& drawn) const override {
    std::ranges::copy(unclipped_, drawn.continuous.begin());
    for (size_t place = 0; double& log_probability : drawn.log_probabilities) {
      for (const ActionUnits& units : units_) {
        const double action = units.Unclipped(unclipped_[place]);
        const gaussian::Noise& noise = draws_[place++];
        log_probability += noise.LogProbability();
        drawn.entropy += noise.Entropy();
        drawn.deviation += noise.deviation;
        drawn.clipped += action < units.low || action > units.high ? 1 : 0;
      }
    }
  }

 private:
  const EnvRange range_;
  const bool squashed_;
  const int choices_;
  const size_t size_;
  std::vector<ActionUnits> units_;
  std::vector<gaussian::Noise> draws_;  // [steps, envs, size]
  std::vector<double> unclipped_;
  std::vector<float> actions_;  // [envs, size]
};

// Choices and amounts together, which are independent. The policy is the logits and then the
// Gaussian's.
template <typename Real>
class Mixed final : public Distribution<Real> {
 public:
  Mixed(const v1::Task& task, const EnvRange& range, size_t steps, std::vector<ActionUnits> units,
        bool squashed)
      : choices_(task.discrete(), range, steps),
        amounts_(std::move(units), range, steps, squashed, task.discrete().sizes_size()),
        envs_(range.count),
        logits_{.width = Widths(task).options},
        moments_{.first = logits_.width, .width = 2 * Widths(task).amounts} {
    for (Columns* part : {&logits_, &moments_}) part->values.resize(steps * envs_ * part->width);
  }

  Actions Choose(const Draw& draw, std::span<const Real> policy,
                 std::span<const uint8_t> masks) override {
    const auto take = [&](Columns& part) {
      for (size_t env = 0; env < envs_; ++env) {
        std::copy_n(&policy[env * width() + part.first], part.width,
                    &part.values[env * part.width]);
      }
      return std::span<const Real>(part.values).first(envs_ * part.width);
    };
    return {choices_.Choose(draw, take(logits_), masks).discrete,
            amounts_.Choose(draw, take(moments_), {}).continuous};
  }

  double Gradient(std::span<const Objective<Real>> objectives,
                  std::span<Real> gradient) const override {
    const double entropy = choices_.Gradient(objectives, logits_.values) +
                           amounts_.Gradient(objectives, moments_.values);
    for (const Columns* part : {&logits_, &moments_}) {
      for (size_t i = 0; i < objectives.size(); ++i) {
        std::copy_n(&part->values[i * part->width], part->width,
                    &gradient[i * width() + part->first]);
      }
    }
    return entropy;
  }

  void Recall(DrawnActions& drawn) const override {
    choices_.Recall(drawn);
    amounts_.Recall(drawn);
  }

 private:
  // Some of the policy's, and room for them or their gradient over a rollout.
  struct Columns {
    size_t first = 0;
    size_t width = 0;
    mutable std::vector<Real> values;
  };

  size_t width() const { return logits_.width + moments_.width; }

  Categorical<Real, 0> choices_;
  Gaussian<Real> amounts_;
  const size_t envs_;
  Columns logits_;
  Columns moments_;
};

}  // namespace

template <typename Real>
std::unique_ptr<Distribution<Real>> Distribution<Real>::Create(const v1::Task& task,
                                                               const EnvRange& range, int steps,
                                                               std::vector<ActionUnits> units,
                                                               bool squashed) {
  if (task.has_mixed_continuous())
    return std::make_unique<Mixed<Real>>(task, range, steps, std::move(units), squashed);
  if (task.has_continuous())
    return std::make_unique<Gaussian<Real>>(std::move(units), range, steps, squashed);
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
