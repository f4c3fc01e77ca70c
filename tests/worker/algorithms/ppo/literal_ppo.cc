#include "tests/worker/algorithms/ppo/literal_ppo.h"

#include <ATen/Parallel.h>

#include <cmath>
#include <numeric>

#include "core/base/random.h"
#include "core/job/model.h"
#include "core/job/schedule.h"
#include "core/job/task.h"
#include "worker/model/forms.h"

namespace eligo {
namespace {

double Variance(const std::vector<double>& values) {
  return at::tensor(values, at::kDouble).var(/*unbiased=*/false).item<double>();
}

}  // namespace

LiteralModel LiteralPpo::ModelAt(const NamedTensors& parameters,
                                 const std::vector<float>& observation,
                                 const LiteralState& state) const {
  return {graph_, parameters, Observe(observation, normalizer_.observations, task_), state};
}

std::vector<LiteralModel> LiteralPpo::Unroll(const NamedTensors& parameters) const {
  std::map<uint32_t, LiteralState> states = first_states_;
  std::vector<LiteralModel> models;
  for (const Sample& sample : samples_) {
    LiteralState& state = states[sample.transition.env];
    LiteralModel& model =
        models.emplace_back(ModelAt(parameters, sample.transition.observation, state));
    if (IsRecurrent(spec_.model()))
      state = sample.transition.ending == Ending::kNone ? model.NextState() : LiteralState();
  }
  return models;
}

PolicyTerms LiteralPpo::TermsOf(const NamedTensors& parameters, LiteralModel& model,
                                const Sample& sample) const {
  return TermsOfAction(model.Actor(), parameters, task_, sample.transition, sample.action);
}

at::Tensor LiteralPpo::SquaredOvershoot(const at::Tensor& mean) const {
  at::Tensor sum = mean.new_zeros({});
  for (int i = 0; i < ContinuousOf(task_).low_size(); ++i) {
    const double low = ContinuousOf(task_).low(i);
    const double high = ContinuousOf(task_).high(i);
    const bool mapped = spec_.normalize().actions() && std::isfinite(high - low);
    // An only bound above 0 is the model's 0.
    const double least = spec_.normalize().actions() ? std::min(low, 0.0) : low;
    sum = sum.add(mean[i].sub(mapped ? mean[i].clamp(-1, 1) : mean[i].clamp(least, high)).square());
  }
  return sum;
}

LiteralPpo::Summary LiteralPpo::Collect(const Snapshot& snapshot,
                                        std::vector<Transition> transitions) {
  at::set_num_threads(1);
  graph_ = ExpandModel(spec_.model(), /*actor_size=*/1).value();
  normalizer_ = snapshot.weights.normalizer;
  reward_unit_ = returns_.RewardUnit(normalizer_.returns, transitions, spec_.ppo().gamma());
  const NamedTensors parameters = Leaves(snapshot.weights.parameters);
  ++rollouts_;
  samples_.clear();
  double entropy_sum = 0;
  for (Transition& transition : transitions) samples_.emplace_back(std::move(transition));
  first_states_ = last_states_;
  for (auto& [env, state] : first_states_) state.Reattach(graph_, parameters, /*carried=*/false);
  std::vector<LiteralModel> models = Unroll(parameters);
  for (size_t i = 0; Sample& sample : samples_) {
    LiteralModel& model = models[i++];
    last_states_[sample.transition.env] =
        sample.transition.ending == Ending::kNone ? model.NextState() : LiteralState();
    sample.action =
        Redraw(model.Actor(), parameters, spec_, task_, sample.transition,
               ScheduleValue(spec_.ppo().held_noise(), snapshot.steps, spec_.stop().steps()));
    const PolicyTerms terms = TermsOf(parameters, model, sample);
    sample.log_probability = terms.log_probability.item<double>();
    entropy_sum += terms.entropy.item<double>();
  }
  Summary summary = Estimate(parameters);
  summary.entropy_sum = entropy_sum;
  return summary;
}

LiteralPpo::Summary LiteralPpo::Estimate(const NamedTensors& parameters) {
  const v1::PpoSpec& ppo = spec_.ppo();
  Summary summary;
  std::vector<double> deltas;
  std::vector<LiteralModel> models = Unroll(parameters);
  for (size_t i = 0; Sample& sample : samples_) {
    const Transition& step = sample.transition;
    LiteralModel& model = models[i++];
    const auto next =
        ModelAt(parameters, step.next_observation, model.NextState()).Value().item<double>();
    sample.target = model.Value().item<double>();
    deltas.push_back(step.reward / reward_unit_ +
                     ppo.gamma() * next * (step.ending == Ending::kTerminated ? 0 : 1) -
                     sample.target);
    summary.td_error_sum += std::abs(deltas.back());
  }
  // Each advantage as its own sum, to the end of the episode or of the rollout.
  std::vector<double> advantages(samples_.size());
  std::vector<double> targets(samples_.size());
  for (size_t i = 0; i < samples_.size(); ++i) {
    for (size_t k = i, ahead = 0; k < samples_.size(); k += spec_.rollout().envs_per_shard()) {
      advantages[i] += std::pow(ppo.gamma() * ppo.gae_lambda(), ahead++) * deltas[k];
      if (samples_[k].transition.ending != Ending::kNone) break;
    }
    targets[i] = samples_[i].target += advantages[i];
  }
  summary.unexplained_share = Variance(advantages) / Variance(targets);
  const double mean = std::reduce(advantages.begin(), advantages.end()) / advantages.size();
  const double deviation = std::sqrt(Variance(advantages));
  for (size_t i = 0; i < samples_.size(); ++i) {
    samples_[i].advantage =
        ppo.normalize_advantages() ? (advantages[i] - mean) / (deviation + 1e-8) : advantages[i];
  }
  return summary;
}

LiteralPpo::Update LiteralPpo::Round(const Snapshot& snapshot) {
  const v1::PpoSpec& ppo = spec_.ppo();
  const auto [epoch, minibatch] = snapshot.update;
  const NamedTensors parameters = Leaves(snapshot.weights.parameters);
  if (epoch > 0 && minibatch == 0 && ppo.recompute_advantages()) Estimate(parameters);

  // Of what is shuffled: samples, or a recurrent model's environments.
  const size_t count =
      IsRecurrent(spec_.model()) ? spec_.rollout().envs_per_shard() : samples_.size();
  std::vector<size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  RandomStream random(spec_.seed(), Purpose::kShuffle, samples_.front().transition.env,
                      (rollouts_ - 1) * ppo.epochs() + epoch);
  for (size_t i = count - 1; i > 0; --i) std::swap(order[i], order[random.Bits64() % (i + 1)]);

  const double clip = ScheduleValue(ppo.clip(), snapshot.steps, spec_.stop().steps());
  const double entropy_weight =
      ScheduleValue(ppo.entropy_weight(), snapshot.steps, spec_.stop().steps());
  const double noise_weight =
      ScheduleValue(ppo.noise_weight(), snapshot.steps, spec_.stop().steps());
  const at::Tensor noise = parameters.contains("actor.log_std")
                               ? parameters.at("actor.log_std").clamp_max(0).sum()
                               : parameters.begin()->second.new_zeros({});
  Update update;
  const auto first = order.begin() + count * minibatch / ppo.minibatches();
  const auto end = order.begin() + count * (minibatch + 1) / ppo.minibatches();
  std::vector<LiteralModel> models = Unroll(parameters);
  for (size_t i = 0; i < samples_.size(); ++i) {
    if (std::find(first, end, i % count) == end) continue;
    const Sample& sample = samples_[i];
    LiteralModel& model = models[i];
    const auto [log_probability, entropy, low_entropy] = TermsOf(parameters, model, sample);
    const at::Tensor ratio = log_probability.sub(sample.log_probability).exp();
    const at::Tensor plain = ratio.mul(sample.advantage);
    const at::Tensor clipped = ratio.clamp(1 - clip, 1 + clip).mul(sample.advantage);
    const at::Tensor overshoot = SquaredOvershoot(Means(model.Actor(), task_));
    plain.minimum(clipped)
        .add(entropy.mul(entropy_weight))
        .add(noise.add(low_entropy).mul(noise_weight))
        .sub(overshoot.mul(ppo.bound_weight()))
        .sub(model.Value().sub(sample.target).square().mul(ppo.critic_weight()))
        .backward({}, /*retain_graph=*/true);

    const auto rho = ratio.item<double>();
    ++update.samples;
    update.overshot += overshoot.item<double>() > 0 ? 1 : 0;
    update.divergence += rho - 1 - std::log(rho);
    update.far_ratios += std::abs(rho - 1) > clip ? 1 : 0;
    if (clipped.item<double>() < plain.item<double>())
      ++(rho > 1 ? update.clipped_above : update.clipped_below);
  }
  for (const auto& [name, parameter] : parameters) {
    const at::Tensor gradient = parameter.grad().defined() ? parameter.grad().contiguous()
                                                           : parameter.new_zeros(parameter.sizes());
    update.gradient[name].assign(gradient.const_data_ptr<double>(),
                                 gradient.const_data_ptr<double>() + gradient.numel());
  }
  return update;
}

}  // namespace eligo
