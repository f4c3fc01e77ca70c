#include "tests/worker/algorithms/traces/literal_rule.h"

#include <ATen/Parallel.h>
#include <ATen/ops/tensor.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "core/base/random.h"
#include "core/job/schedule.h"
#include "tests/worker/algorithms/literal_model.h"
#include "worker/model/forms.h"

namespace eligo {
namespace {

using at::Tensor;

struct PolicyTerms {
  Tensor log_probability = at::tensor(0.0, at::kDouble);
  Tensor entropy = at::tensor(0.0, at::kDouble);
};

PolicyTerms Categorical(const Tensor& logits, const v1::Task& task, const Transition& transition) {
  PolicyTerms terms;
  int64_t first = 0;
  for (int choice = 0; choice < task.discrete().sizes_size(); ++choice) {
    std::vector<int64_t> legal;
    const int size = task.discrete().sizes(choice);
    for (int64_t option = first; option < first + size; ++option) {
      if (transition.mask.empty() || transition.mask[option] != 0) legal.push_back(option);
    }
    const auto taken = std::ranges::find(legal, first + transition.discrete_action[choice]);
    EXPECT_NE(taken, legal.end()) << "a masked action was taken";
    const Tensor log_p = logits.index_select(0, at::tensor(legal)).log_softmax(0);
    terms.log_probability = terms.log_probability.add(log_p[taken - legal.begin()]);
    terms.entropy = terms.entropy.sub(log_p.exp().mul(log_p).sum());
    first += size;
  }
  return terms;
}

// The environment saw the action only after clipping and rounding, so it is drawn again here, and
// checked against what was seen.
PolicyTerms Gaussian(const Tensor& mean, const Tensor& log_std, const v1::Task& task, uint64_t seed,
                     const Transition& transition) {
  PolicyTerms terms;
  RandomStream random(seed, Purpose::kAction, transition.env, transition.step);
  const double log_root_two_pi = std::log(2 * std::numbers::pi) / 2;
  for (int i = 0; i < task.continuous().low_size(); ++i) {
    const Tensor deviation = log_std[i].exp();
    const double action = mean[i].item<double>() + deviation.item<double>() * random.Normal();
    EXPECT_NEAR(transition.continuous_action[i],
                std::clamp<double>(action, task.continuous().low(i), task.continuous().high(i)),
                1e-4 * (1 + std::abs(action)));
    const Tensor square = mean[i].sub(action).div(deviation).square();
    terms.log_probability =
        terms.log_probability.sub(square.div(2).add(log_std[i]).add(log_root_two_pi));
    terms.entropy = terms.entropy.add(log_std[i].add(log_root_two_pi + 0.5));
  }
  return terms;
}

Tensor Observe(const std::vector<float>& raw, const Moments& moments, const v1::Task& task) {
  std::vector<double> values(raw.begin(), raw.end());
  for (int64_t i = 0; i < moments.width(); ++i) {
    const double normal = (raw[i] - moments.mean()[i]) / std::sqrt(moments.variance()[i] + 1e-8);
    values[i] = std::clamp(normal, -10.0, 10.0);
  }
  return at::tensor(values, at::kDouble)
      .view(Shape(task.observation_shape().begin(), task.observation_shape().end()));
}

double Scale(double reward, const Moments& returns) {
  if (returns.width() == 0) return reward;
  return std::clamp(reward / std::sqrt(returns.variance()[0] + 1e-8), -10.0, 10.0);
}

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

std::vector<double> ValuesOf(const TensorList& list, int entry) {
  return WithReal(list.manifest().type(), [&]<typename Real>(Real) {
    const std::span<const Real> values = list.Values<Real>(entry);
    return std::vector<double>(values.begin(), values.end());
  });
}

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
  NamedTensors parameters;
  const Manifest& manifest = snapshot.weights.parameters.manifest();
  for (int entry = 0; entry < manifest.entries(); ++entry) {
    parameters[manifest[entry].name] =
        at::tensor(ValuesOf(snapshot.weights.parameters, entry), at::kDouble)
            .reshape(manifest[entry].shape)
            .detach()
            .requires_grad_();
  }

  if (rule.traces() == v1::TRACES_TRUNCATED) {
    for (auto& [env, traces] : traces_) traces = {.intensity = traces.intensity};
  }
  Update update;
  for (const Transition& transition : transitions) {
    LiteralModel now(graph, parameters,
                     Observe(transition.observation, normalizer.observations, task_));
    LiteralModel next(graph, parameters,
                      Observe(transition.next_observation, normalizer.observations, task_));
    const double terminated = transition.ending == Ending::kTerminated ? 1 : 0;
    const double delta = Scale(transition.reward, normalizer.returns) +
                         gamma * next.Value().item<double>() * (1 - terminated) -
                         now.Value().item<double>();
    const auto [log_probability, entropy] =
        task_.has_discrete() ? Categorical(now.Actor().div(temperature), task_, transition)
                             : Gaussian(now.Actor(), parameters.at("actor.log_std"), task_,
                                        spec_.seed(), transition);
    const double sign = delta > 0 ? 1 : delta < 0 ? -1 : 0;

    Traces& z = traces_[transition.env];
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
