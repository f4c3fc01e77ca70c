#include "worker/algorithms/traces/kernels.h"

#include "worker/backends/torch/export.h"
#include "worker/device/kernels/collector.h"

namespace eligo::traces {
namespace {

using device::ForEach;

// The batch is the whole rollout, with each environment as a sequence.
template <typename Real>
class TraceUpdates final : public device::Updates {
 public:
  TraceUpdates(device::Operations& device, device::Network& network, const device::Rollout& rollout,
               const Rule& rule)
      : device_(device),
        network_(network),
        rule_(rule),
        collector_(device, network, rollout),
        gradient_coefficients_(device.Allocate<Real>(kHeads * rollout.samples())),
        carry_coefficients_(device.Allocate<Real>(kHeads * rollout.samples())) {}

  device::Steps& collector() override { return collector_; }

  void Differentiate() override {
    const Rule rule = rule_;
    const device::Played<Real> played = collector_.played();
    const device::Batch<Real> batch = collector_.batch();
    const int64_t rows = played.samples();
    collector_.Criticize(/*keep_pass=*/true);

    ForEach(device_, rows, [=] ELIGO_ANYWHERE(int64_t row) {
      const int64_t sample = batch.samples[row];
      const Objective<Real> objective = ActorObjective<Real>(
          played.intensities[sample], played.controls->settings.scheduled[kEntropyWeight],
          played.td_errors[sample]);
      played.policies.Gradient(sample, objective, played.Sharpness(),
                               batch.at_policy + row * played.space.policy_size());
      batch.at_values[row] = rule.critic_weight;
    });

    Real* const gradient = gradient_coefficients_;
    Real* const carry = carry_coefficients_;
    ForEach(device_, kHeads * played.envs(), [=] ELIGO_ANYWHERE(int64_t sequence) {
      const Real decay = rule.decay[sequence / played.envs()];
      Coefficients<Real> now;
      for (int64_t i = (sequence + 1) * played.steps; i-- > sequence * played.steps;) {
        const int64_t sample = batch.samples[i % rows];
        now = now.Before(played.td_errors[sample], played.endings[sample], decay);
        gradient[i] = now.gradient;
        carry[i] = now.carry;
      }
    });
    const device::Network::ByHead at_outputs = {batch.at_policy, batch.at_values};
    const device::Network::ByHead for_gradient = {gradient, gradient + rows};
    const device::Network::ByHead for_carry = {carry, carry + rows};
    network_.Learn(at_outputs, for_gradient, for_carry, played.gradient);
  }

  void Measure() override {
    device::Total* const figure = collector_.played().figures + kTraceSlot;
    const double envs = collector_.played().envs();
    network_.SquareSumOfTraces(&figure->sum);
    ForEach(device_, 1, [=] ELIGO_ANYWHERE(int64_t) { figure->count = envs; });
  }

  void Save(std::span<std::byte> carried) override { network_.SaveTraces(carried); }
  void Restore(std::span<const std::byte> carried) override { network_.RestoreTraces(carried); }

 private:
  device::Operations& device_;
  device::Network& network_;
  const Rule rule_;
  device::Collector<Real> collector_;
  // Each [heads, envs, steps].
  Real* const gradient_coefficients_;
  Real* const carry_coefficients_;
};

std::unique_ptr<device::Updates> MakeUpdates(device::Operations& device, device::Network& network,
                                             const device::Rollout& rollout, const Rule& rule) {
  if (rollout.wide) return std::make_unique<TraceUpdates<double>>(device, network, rollout, rule);
  return std::make_unique<TraceUpdates<float>>(device, network, rollout, rule);
}

}  // namespace

ELIGO_EXPORT const Kernels kEligoTraceKernels = {&MakeUpdates};

}  // namespace eligo::traces
