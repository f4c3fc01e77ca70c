#include "worker/algorithms/ppo/kernels.h"

#include <cmath>

#include "worker/algorithms/ppo/rule.h"
#include "worker/backends/torch/export.h"
#include "worker/device/kernels/collector.h"
#include "worker/device/kernels/shuffle.h"

namespace eligo::ppo {
namespace {

using device::ForEach;
using device::Sum;

template <typename Real>
struct Memory {
  Constants constants;
  device::Played<Real> played;
  device::Batch<Real> batch;

  // By sample.
  Real* advantages;
  Real* targets;
  double* moments;  // The means of those two, and then their variances.

  // By row of the batch.
  device::Policies<Real> policies;
  double* log_ratios;
};

template <typename Real>
constexpr bool Counts(const Memory<Real>& memory, int64_t row) {
  return memory.batch.samples[row] >= 0 && !memory.played.IsIdle(memory.batch.samples[row]);
}

// Writes the objective's gradient at both outputs.
template <typename Real>
ELIGO_ANYWHERE void DifferentiateRow(const Memory<Real>& memory, int64_t row) {
  const auto& [constants, played, batch, advantages, targets, moments, policies, log_ratios] =
      memory;
  const device::ActionSpace& space = played.space;
  Real* const gradient = batch.at_policy + row * space.policy_size();
  if (!Counts(memory, row)) {
    for (int64_t i = 0; i < space.policy_size(); ++i) gradient[i] = 0;
    batch.at_values[row] = 0;
    return;
  }

  const int64_t sample = batch.samples[row];
  const Real* const logits = batch.policy + row * space.policy_size();
  const Real* const means = logits + space.options;
  policies.SetLogits(row, logits, played.MaskOf(sample), /*sharpness=*/1);
  for (int64_t i = 0; i < space.choices; ++i) {
    policies.chosen[row * space.choices + i] = played.policies.chosen[sample * space.choices + i];
  }
  for (int64_t i = 0; i < space.dimensions; ++i) {
    policies.NoiseOf(row, i) = gaussian::Noise::Of(played.amounts[sample * space.dimensions + i],
                                                   means[i], means[space.dimensions + i], nullptr);
  }
  log_ratios[row] = policies.LogProbability(row) - played.policies.LogProbability(sample);

  const auto& scheduled = played.controls->settings.scheduled;
  Objective<Real> objective;
  objective.likelihood =
      SurrogateSlope(std::exp(log_ratios[row]), advantages[sample], scheduled[kClip]);
  objective.entropy = scheduled[kEntropyWeight];
  objective.low_entropy = scheduled[kNoiseWeight];
  policies.Gradient(row, objective, /*sharpness=*/1, gradient);
  for (int64_t i = 0; i < space.dimensions; ++i) {
    gradient[space.options + i] +=
        BoundSlope(space.units[i].Overshoot(means[i]), constants.bound_weight);
    gradient[space.options + space.dimensions + i] +=
        NoiseSlope(means[space.dimensions + i], scheduled[kNoiseWeight]);
  }
  batch.at_values[row] = CriticSlope(batch.values[row], targets[sample], constants.critic_weight);
}

template <typename Real>
class PpoUpdates final : public device::Updates {
 public:
  PpoUpdates(device::Operations& device, device::Network& network, const device::Rollout& rollout,
             const Constants& constants)
      : device_(device),
        network_(network),
        collector_(device, network, rollout),
        shuffle_(device, rollout),
        memory_{.constants = constants,
                .played = collector_.played(),
                .batch = collector_.batch(),
                .advantages = device.Allocate<Real>(rollout.samples()),
                .targets = device.Allocate<Real>(rollout.samples()),
                .moments = device.Allocate<double>(4),
                .policies =
                    device::Policies<Real>::Allocate(device, rollout.space, rollout.batch_rows()),
                .log_ratios = device.Allocate<double>(rollout.batch_rows())} {}

  device::Steps& collector() override { return collector_; }

  void BeginEpoch(bool first) override {
    if (first && memory_.played.space.dimensions > 0) MeasureActions();
    if (first || memory_.constants.recompute_advantages) Estimate();
    shuffle_.Draw();
  }

  void Differentiate() override {
    const Memory<Real> memory = memory_;
    const int64_t rows = memory.played.batch_rows();
    collector_.Unroll(shuffle_.order());
    ForEach(device_, rows, [=] ELIGO_ANYWHERE(int64_t row) { DifferentiateRow(memory, row); });
    device::Total* const figures = memory.played.figures;
    Sum(
        device_, rows, 3,
        [=] ELIGO_ANYWHERE(int64_t row, int64_t column) {
          if (!Counts(memory, row)) return 0.0;
          const double ratio = std::exp(memory.log_ratios[row]);
          if (column == 0) return Divergence(ratio, memory.log_ratios[row]);
          const double clip = memory.played.controls->settings.scheduled[kClip];
          return column == 2 || IsFar(ratio, clip) ? 1.0 : 0.0;
        },
        [=] ELIGO_ANYWHERE(int64_t column, double sum) {
          if (column == 0) figures[kDivergenceSlot].sum = sum;
          if (column == 1) figures[kClippedRatiosSlot].sum = sum;
          if (column == 2) figures[kDivergenceSlot].count = figures[kClippedRatiosSlot].count = sum;
        });
    const device::Network::ByHead at_outputs = {memory.batch.at_policy, memory.batch.at_values};
    network_.Backward(at_outputs, memory.played.gradient);
  }

  // Fills the advantages and the critic's targets, from the present parameters.
  void Estimate() {
    const Memory<Real> memory = memory_;
    collector_.Criticize(/*keep_pass=*/false);
    ForEach(device_, memory.played.envs(), [=] ELIGO_ANYWHERE(int64_t env) {
      const device::Played<Real>& played = memory.played;
      const double decay = played.gamma * memory.constants.gae_lambda;
      Real advantage = 0;
      for (int64_t i = played.samples() - played.envs() + env; i >= 0; i -= played.envs()) {
        advantage = Advantage(played.td_errors[i], played.endings[i], decay, advantage);
        memory.advantages[i] = advantage;
        memory.targets[i] = played.values[i] + advantage;
      }
    });
    collector_.Measure(
        2,
        [=] ELIGO_ANYWHERE(int64_t sample, int64_t column) {
          return column == 0 ? memory.advantages[sample] : memory.targets[sample];
        },
        memory.moments);
    ForEach(device_, memory.played.samples(), [=] ELIGO_ANYWHERE(int64_t sample) {
      const double* const variances = memory.moments + 2;
      if (sample == 0) {
        memory.played.figures[kExplainedVarianceSlot] = {variances[1] - variances[0], variances[1]};
      }
      if (!memory.constants.normalize_advantages) return;
      memory.advantages[sample] = NormalizedAdvantage(memory.advantages[sample], memory.moments[0],
                                                      std::sqrt(variances[0]));
    });
  }

  void MeasureActions() {
    const device::Played<Real> played = memory_.played;
    const int64_t amounts = played.samples() * played.space.dimensions;
    Sum(
        device_, amounts, 2,
        [=] ELIGO_ANYWHERE(int64_t i, int64_t column) {
          if (column == 0) return played.policies.noises[i].deviation;
          const ActionUnits& units = played.space.units[i % played.space.dimensions];
          return units.Overshoot(played.amounts[i]) != 0 ? 1.0 : 0.0;
        },
        [=] ELIGO_ANYWHERE(int64_t column, double sum) {
          played.figures[column == 0 ? kDeviationSlot : kClippedActionsSlot] = {sum, 1.0 * amounts};
        });
  }

 private:
  device::Operations& device_;
  device::Network& network_;
  device::Collector<Real> collector_;
  device::Shuffle shuffle_;
  const Memory<Real> memory_;
};

std::unique_ptr<device::Updates> MakeUpdates(device::Operations& device, device::Network& network,
                                             const device::Rollout& rollout,
                                             const Constants& constants) {
  if (rollout.wide)
    return std::make_unique<PpoUpdates<double>>(device, network, rollout, constants);
  return std::make_unique<PpoUpdates<float>>(device, network, rollout, constants);
}

}  // namespace

ELIGO_EXPORT const Kernels kEligoPpoKernels = {&MakeUpdates};

}  // namespace eligo::ppo
