#include "tests/worker/algorithms/traces/literal_rule.h"

#include <ATen/Parallel.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "core/job/schedule.h"
#include "tests/worker/algorithms/literal_model.h"
#include "worker/model/forms.h"

namespace eligo {
namespace {

using at::Tensor;

// trace ← decay·trace + ∇objective, and then gradient += weight·trace.
void Accumulate(const Tensor& objective, const NamedTensors& parameters, double decay,
                NamedValues& trace, double weight, NamedValues& gradient) {
  if (objective.requires_grad()) objective.backward({}, /*retain_graph=*/true);
  for (const auto& [name, parameter] : parameters) {
    const Tensor term = parameter.grad().defined() ? parameter.grad().contiguous()
                                                   : parameter.new_zeros(parameter.sizes());
    parameter.mutable_grad().reset();
    const size_t size = term.numel();
    trace[name].resize(size);
    gradient[name].resize(size);
    const auto* u = term.const_data_ptr<double>();
    double* z = trace[name].data();
    double* sum = gradient[name].data();
    for (size_t i = 0; i < size; ++i) {
      z[i] = decay * z[i] + u[i];
      sum[i] += weight * z[i];
    }
  }
}

}  // namespace

LiteralRule::Update LiteralRule::Replay(const Snapshot& snapshot,
                                        const std::vector<Transition>& transitions) {
  at::set_num_threads(1);
  const v1::ActorCriticSpec& rule = spec_.actor_critic();
  const double gamma = rule.gamma();
  const double temperature =
      ScheduleValue(rule.temperature(), snapshot.steps, spec_.stop().steps());
  const double entropy_weight =
      ScheduleValue(rule.entropy_weight(), snapshot.steps, spec_.stop().steps());
  const Normalizer& normalizer = snapshot.weights.normalizer;
  // The tensors fix the output layers' sizes.
  const v1::GraphSpec graph = ExpandModel(spec_.model(), /*actor_size=*/1).value();
  const NamedTensors parameters = Leaves(snapshot.weights.parameters);

  const bool carried = rule.traces() != v1::TRACES_TRUNCATED;
  for (auto& [env, traces] : traces_) {
    if (!carried) traces.actor = traces.critic = {};
    traces.state.Reattach(graph, parameters, carried);
  }
  const double reward_unit = returns_.RewardUnit(normalizer.returns, transitions, gamma);
  Update update;
  for (const Transition& transition : transitions) {
    Traces& z = traces_[transition.env];
    LiteralModel now(graph, parameters,
                     Observe(transition.observation, normalizer.observations, task_), z.state);
    z.state = now.NextState();
    LiteralModel next(graph, parameters,
                      Observe(transition.next_observation, normalizer.observations, task_),
                      z.state);
    const double terminated = transition.ending == Ending::kTerminated ? 1 : 0;
    const double delta = transition.reward / reward_unit +
                         gamma * next.Value().item<double>() * (1 - terminated) -
                         now.Value().item<double>();
    const auto [log_probability, entropy, low_entropy] =
        TermsOfAction(now.Actor(), parameters, task_, transition,
                      Redraw(now.Actor(), parameters, spec_, task_, transition), temperature);
    const double sign = delta > 0 ? 1 : delta < 0 ? -1 : 0;

    Accumulate(now.Value(), parameters, gamma * rule.lambda_critic(), z.critic,
               delta * rule.critic_weight(), update.gradient);
    Accumulate(log_probability.add(entropy.mul(entropy_weight * sign)).mul(z.intensity), parameters,
               gamma * rule.lambda_actor(), z.actor, delta, update.gradient);
    if (rule.discount_actor()) z.intensity *= gamma;
    if (transition.ending != Ending::kNone) z = {};

    update.td_error_sum += std::abs(delta);
    update.entropy_sum += entropy.item<double>();
  }
  return update;
}

}  // namespace eligo
