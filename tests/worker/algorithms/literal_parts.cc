#include "tests/worker/algorithms/literal_parts.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <numeric>

#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/task.h"

namespace eligo {
namespace {

using at::Tensor;

// Passes everything on to another environment, and logs the transitions.
class Recorder final : public Environment {
 public:
  Recorder(std::unique_ptr<Environment> inner, const EnvRange& range, std::vector<Transition>& log)
      : inner_(std::move(inner)), range_(range), log_(log), pending_(range.count) {}

  const v1::Task& task() const override { return inner_->task(); }
  std::string Save() const override { return inner_->Save(); }
  absl::Status Restore(std::string_view, const Observations&, std::span<uint8_t>) override {
    return absl::UnimplementedError("a recording cannot be restored");
  }

  absl::Status Start(const Observations& out) override {
    ELIGO_RETURN_IF_ERROR(inner_->Start(out));
    Begin(0, out);
    return absl::OkStatus();
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    ELIGO_RETURN_IF_ERROR(inner_->Step(actions, out));
    for (int env = 0; env < range_.count; ++env) {
      Transition& transition = log_.emplace_back(pending_[env]);
      transition.discrete_action = Row(actions.discrete, env);
      transition.continuous_action = Row(actions.continuous, env);
      transition.reward = out.rewards[env];
      transition.ending = out.endings[env];
      transition.next_observation =
          Row(transition.ending == Ending::kNone ? out.next.values : out.last_observations, env);
      transition.next_mask =
          Row(transition.ending == Ending::kNone ? out.next.masks : out.last_masks, env);
    }
    Begin(pending_.front().step + 1, out.next);
    return absl::OkStatus();
  }

 private:
  template <typename T>
  std::vector<std::remove_const_t<T>> Row(std::span<T> batch, int env) const {
    const size_t width = batch.size() / range_.count;
    return {batch.begin() + env * width, batch.begin() + (env + 1) * width};
  }

  void Begin(int step, const Observations& observations) {
    for (int env = 0; env < range_.count; ++env) {
      pending_[env] = {.env = range_.first + env,
                       .step = step,
                       .observation = Row(observations.values, env),
                       .mask = Row(observations.masks, env)};
    }
  }

  std::unique_ptr<Environment> inner_;
  EnvRange range_;
  std::vector<Transition>& log_;
  std::vector<Transition> pending_;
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
    const Tensor entropy = log_p.exp().mul(log_p).sum().neg();
    terms.entropy = terms.entropy.add(entropy);
    terms.low_entropy = terms.low_entropy.add(entropy.clamp_max(0.5));
    first += size;
  }
  return terms;
}

PolicyTerms Gaussian(const Tensor& mean, const Tensor& log_std, const std::vector<double>& action) {
  const double log_root_two_pi = std::log(2 * std::numbers::pi) / 2;
  const Tensor square = mean.sub(at::tensor(action, at::kDouble)).div(log_std.exp()).square();
  return {.log_probability = square.div(2).add(log_std).add(log_root_two_pi).sum().neg(),
          .entropy = log_std.add(log_root_two_pi + 0.5).sum()};
}

}  // namespace

EnvironmentFactory Recording(EnvironmentFactory make_environment, std::vector<Transition>& log) {
  return [make = std::move(make_environment), &log](const v1::EnvSpec& env, const EnvRange& range) {
    return std::make_unique<Recorder>(make(env, range).value(), range, log);
  };
}

Tensor Means(const Tensor& output, const v1::Task& task) {
  return output.slice(0, output.size(0) - ContinuousOf(task).low_size());
}

PolicyTerms TermsOfAction(const Tensor& output, const NamedTensors& parameters,
                          const v1::Task& task, const Transition& transition,
                          const std::vector<double>& amounts, double temperature) {
  PolicyTerms choices = Categorical(output.div(temperature), task, transition);
  if (amounts.empty()) return choices;
  const PolicyTerms reals = Gaussian(Means(output, task), parameters.at("actor.log_std"), amounts);
  return {choices.log_probability.add(reals.log_probability), choices.entropy.add(reals.entropy),
          choices.low_entropy};
}

std::vector<double> Redraw(const Tensor& output, const NamedTensors& parameters,
                           const v1::JobSpec& spec, const v1::Task& task,
                           const Transition& transition, double held_noise) {
  RandomStream random(spec.seed(), Purpose::kAction, transition.env, transition.step);
  RandomStream held(spec.seed(), Purpose::kHeldNoise, transition.env, transition.step / 16);
  for (int i = 0; i < task.discrete().sizes_size(); ++i) random.Uniform();
  std::vector<double> actions;
  for (int i = 0; i < ContinuousOf(task).low_size(); ++i) {
    const double noise =
        std::sqrt(1 - held_noise) * random.Normal() + std::sqrt(held_noise) * held.Normal();
    const Tensor mean = Means(output, task);
    const Tensor& log_std = parameters.at("actor.log_std");
    double action =
        actions.emplace_back(mean[i].item<double>() + log_std[i].exp().item<double>() * noise);
    const double low = ContinuousOf(task).low(i);
    const double high = ContinuousOf(task).high(i);
    if (spec.normalize().actions() && std::isfinite(high - low)) {
      action = std::lerp(low, high, (std::clamp(action, -1.0, 1.0) + 1) / 2);
    } else if (spec.normalize().actions() && low > 0) {
      action = low + std::max(low, 1.0) * action;
    }
    EXPECT_NEAR(transition.continuous_action[i], std::clamp(action, low, high),
                1e-4 * (1 + std::abs(action)));
  }
  return actions;
}

Tensor Observe(const std::vector<float>& raw, const Moments& moments, const v1::Task& task) {
  std::vector<double> values(raw.begin(), raw.end());
  for (int64_t i = 0; i < moments.width(); ++i) {
    const double normal = (raw[i] - moments.mean()[i]) / std::sqrt(moments.variance()[i]);
    const bool varied = moments.count() > 0 && moments.variance()[i] > 0;
    values[i] = varied ? std::clamp(normal, -10.0, 10.0) : 0;
  }
  return at::tensor(values, at::kDouble)
      .view(Shape(task.observation_shape().begin(), task.observation_shape().end()));
}

double LiteralReturns::RewardUnit(const Moments& running, const std::vector<Transition>& rollout,
                                  double gamma) {
  if (running.width() == 0) return 1;
  double sum = running.count() * running.mean()[0];
  double squares = running.count() * (running.variance()[0] + std::pow(running.mean()[0], 2));
  for (const Transition& step : rollout) {
    double& so_far = discounted_[step.env];
    so_far = gamma * so_far + step.reward;
    sum += so_far;
    squares += so_far * so_far;
    if (step.ending != Ending::kNone) so_far = 0;
  }
  const double count = running.count() + rollout.size();
  const double mean = sum / count;
  return squares == 0 ? 1 : std::sqrt(std::max(squares / count - mean * mean, mean * mean / 100));
}

NamedTensors Leaves(const TensorList& list) {
  NamedTensors parameters;
  const Manifest& manifest = list.manifest();
  for (int entry = 0; entry < manifest.entries(); ++entry) {
    parameters[manifest[entry].name] = at::tensor(ValuesOf(list, entry), at::kDouble)
                                           .reshape(manifest[entry].shape)
                                           .detach()
                                           .requires_grad_();
  }
  return parameters;
}

std::vector<double> ValuesOf(const TensorList& list, int entry) {
  return WithReal(list.manifest().type(), [&]<typename Real>(Real) {
    const std::span<const Real> values = list.Values<Real>(entry);
    return std::vector<double>(values.begin(), values.end());
  });
}

void Perturb(TensorList& parameters, double deviation) {
  RandomStream random(1, Purpose::kInitialWeights, 0, 1);
  WithReal(parameters.manifest().type(), [&]<typename Real>(Real) {
    for (Real& value : parameters.MutableValues<Real>()) value += deviation * random.Normal();
  });
}

double Norm(const std::vector<double>& values) {
  return std::sqrt(std::inner_product(values.begin(), values.end(), values.begin(), 0.0));
}

void ExpectClose(const NamedValues& actual, const NamedValues& expected, double tolerance,
                 double norm_floor) {
  double largest = 0;
  for (const auto& [name, values] : expected) largest = std::max(largest, Norm(values));
  for (auto [name, error] : actual) {
    const std::vector<double>& values = expected.at(name);
    ASSERT_EQ(error.size(), values.size()) << name;
    for (size_t i = 0; i < error.size(); ++i) error[i] -= values[i];
    EXPECT_LE(Norm(error), tolerance * std::max(Norm(values), norm_floor * largest)) << name;
  }
}

}  // namespace eligo
