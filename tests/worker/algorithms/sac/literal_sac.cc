#include "tests/worker/algorithms/sac/literal_sac.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/job/task.h"

namespace eligo {
namespace {

using at::Tensor;

double Number(const Tensor& x) { return x.item<double>(); }

// The model's tensors, or those of its target.
struct SoftTensors {
  bool Has(const std::string& name) const { return all.contains(prefix + name); }
  Tensor Get(const std::string& name) const {
    return learn ? all.at(prefix + name) : all.at(prefix + name).detach();
  }
  Tensor Linear(const std::string& name, const Tensor& x) const {
    return x.matmul(Get(name + ".weight").t()).add(Get(name + ".bias"));
  }
  Tensor Trunk(const Tensor& x) const {
    return Has("shared.1.weight") ? Linear("shared.1", x).tanh() : x;
  }
  Tensor Features(const Tensor& x) const {
    return Has("critic.0.weight") ? Linear("critic.0", Trunk(x)) : Trunk(x);
  }

  const NamedTensors& all;
  std::string prefix;
  bool learn;
};

// The policy for one observation, and an action from it.
struct SoftDraw {
  std::vector<Tensor> probabilities;  // By choice. With no choices, there is one of one option.
  std::vector<int32_t> choices;
  Tensor amounts;
  Tensor surplus;  // Of the amounts, and of the choices.
};

class SoftRule {
 public:
  SoftRule(const v1::SacSpec& spec, const v1::Task& task, const NamedTensors& parameters)
      : spec_(spec), task_(task), box_(ContinuousOf(task)), parameters_(parameters) {
    for (const int size : task.discrete().sizes()) starts_.push_back(starts_.back() + size);
  }

  Tensor Atoms() const { return at::linspace(-5, 5, spec_.atoms(), at::kDouble); }
  // Of one twin's [options, atoms].
  Tensor Means(const Tensor& outputs) const {
    return spec_.atoms() == 1 ? outputs.squeeze(1) : outputs.softmax(1).matmul(Atoms());
  }
  // Those of one choice.
  Tensor OptionsOf(const Tensor& outputs, int choice) const {
    return starts_.size() == 1 ? outputs : outputs.slice(0, starts_[choice], starts_[choice + 1]);
  }

  SoftDraw Act(const Tensor& observation, const std::vector<uint8_t>& mask,
               RandomStream& random) const {
    const SoftTensors own = {parameters_, "", true};
    const Tensor hidden = own.Linear("actor.0", own.Trunk(observation).detach()).tanh();
    const Tensor output = own.Linear("actor.2", hidden);
    SoftDraw draw;
    Tensor of_choices = at::zeros({}, at::kDouble);
    for (int choice = 0; choice < task_.discrete().sizes_size(); ++choice) {
      std::vector<double> legal(task_.discrete().sizes(choice), 1);
      if (!mask.empty()) std::copy_n(&mask[starts_[choice]], legal.size(), legal.begin());
      const Tensor weights = OptionsOf(output, choice).exp().mul(at::tensor(legal, at::kDouble));
      const Tensor p = draw.probabilities.emplace_back(weights.div(weights.sum()));
      const double target =
          spec_.target_entropy_share() * std::log(std::reduce(legal.begin(), legal.end()));
      of_choices = of_choices.sub(p.mul(p.add(1e-300).log()).sum()).sub(target);
      const double uniform = task_.discrete().sizes_size() > 1 ? random.Uniform() : 0;
      draw.choices.push_back(p.cumsum(0).le(uniform).sum().item<int>());
    }
    if (draw.probabilities.empty()) draw.probabilities = {at::tensor(1.0, at::kDouble)};

    Tensor of_amounts = at::zeros({}, at::kDouble);
    std::vector<Tensor> amounts = {at::zeros({0}, at::kDouble)};
    for (int i = 0; i < box_.low_size(); ++i) {
      amounts.push_back(at::zeros({1}, at::kDouble));
      if (box_.low(i) == box_.high(i)) continue;
      const Tensor log_std = own.Linear("actor.log_std", hidden)[i].sigmoid().mul(-5);
      const double noise = random.Normal();
      const Tensor action = output[starts_.back() + i].add(log_std.exp().mul(noise)).tanh();
      const Tensor log_density = log_std.neg()
                                     .sub(noise * noise / 2 + std::log(2 * std::numbers::pi) / 2)
                                     .sub(action.square().neg().log1p());
      of_amounts = of_amounts.sub(log_density).sub(spec_.target_entropy());
      amounts.back() = action.view({1});
    }
    draw.amounts = at::cat(amounts);
    draw.surplus = at::stack({of_amounts, of_choices});
    return draw;
  }

  // What the twins are shown of an action.
  Tensor Show(const Tensor& amounts, const std::vector<int32_t>& choices, int judged) const {
    std::vector<double> others(choices.size() > 1 ? starts_.back() : 0);
    for (int i = 0; i < std::ssize(choices); ++i) {
      if (i != judged) others[starts_[i] + choices[i]] = 1;
    }
    return at::cat({amounts, at::tensor(others, at::kDouble)});
  }

  // [2, rows, options, atoms]. With `measured`, it uses the batch's statistics, and notes them.
  Tensor Twins(const SoftTensors& own, const Tensor& observations,
               const std::vector<Tensor>& actions, NamedTensors* measured) const {
    const Tensor input = at::cat({own.Features(observations), at::stack(actions)}, 1);
    std::vector<Tensor> outputs;
    for (const std::string twin : {"twin0.", "twin1."}) {
      Tensor x = input;
      for (int layer = 0; layer < spec_.critic_hidden().values_size(); ++layer) {
        const std::string name = absl::StrCat(twin, layer);
        x = x.matmul(own.Get(name + ".weight").t());
        if (spec_.batch_norm()) {
          Tensor statistics = parameters_.at(name + ".statistics").detach();
          if (measured != nullptr) {
            statistics = at::stack({x.mean(0), x.square().mean(0).sub(x.mean(0).square())});
            (*measured)[name + ".statistics"] = statistics;
          }
          x = x.sub(statistics[0]).div(statistics[1].add(1e-5).sqrt());
        }
        x = x.add(own.Get(name + ".bias")).relu();
      }
      outputs.push_back(own.Linear(twin + "output", x).view({x.size(0), -1, spec_.atoms()}));
    }
    return at::stack(outputs);
  }

  // For each option of that choice, the outputs of the twin with the lower mean.
  Tensor Lower(const Tensor& twins, int64_t row, int choice) const {
    const Tensor first = OptionsOf(twins[0][row], choice);
    const Tensor second = OptionsOf(twins[1][row], choice);
    return first.where(Means(first).lt(Means(second)).unsqueeze(1), second);
  }

 private:
  const v1::SacSpec& spec_;
  const v1::Task& task_;
  const v1::ContinuousActions& box_;
  const NamedTensors& parameters_;
  std::vector<int> starts_ = {0};
};

}  // namespace

double LiteralSac::Collect(const std::vector<Transition>& rollout) {
  double largest = 0;
  for (const Transition& step : rollout) {
    Episode& episode = episodes_[step.env];
    if (!episode.frame) frames_.emplace_back();
    frames_.push_back({step, episode.frame.value_or(std::ssize(frames_) - 1)});
    episode.frame = std::ssize(frames_) - 1;
    episode.discounted = spec_.sac().gamma() * episode.discounted + step.reward;
    const double rest = std::pow(spec_.sac().gamma(), ++episode.length);
    const double reach = step.ending == Ending::kTruncated ? 1 + 2 * rest / (1 - rest) : 1;
    largest = std::max(largest, reach * std::abs(episode.discounted));
    if (step.ending == Ending::kTruncated) episode = {};
    if (step.ending == Ending::kTerminated) episode = {episode.frame};
  }
  return largest;
}

LiteralSac::Update LiteralSac::Learn(const Snapshot& snapshot, uint64_t number) const {
  const v1::SacSpec& sac = spec_.sac();
  const int size = sac.batch_size() / spec_.rollout().shards();
  const int choices = task_.discrete().sizes_size();
  const auto stream = [&](Purpose purpose) {
    return RandomStream(spec_.seed(), purpose, episodes_.begin()->first, number);
  };

  RandomStream random = stream(Purpose::kReplay);
  const int64_t kept = std::min(std::ssize(frames_), sac.replay_steps() / spec_.rollout().shards());
  const int64_t oldest = std::ssize(frames_) - kept;
  std::vector<Transition> batch;
  while (std::ssize(batch) < size) {
    const Frame& frame = frames_[oldest + random.Bits64() % kept];
    if (frame.step && frame.before >= oldest) batch.push_back(*frame.step);
  }
  std::vector<int> judged(size);
  for (int& choice : judged) choice = choices > 1 ? random.Bits32() % choices : 0;

  Update update;
  const NamedTensors parameters = Leaves(snapshot.weights.parameters);
  const SoftRule rule(sac, task_, parameters);
  const Normalizer& normalizer = snapshot.weights.normalizer;
  const Tensor alpha = parameters.at("log_alpha").exp().detach();
  std::vector<Tensor> seen(size_t{2} * size);
  std::vector<Tensor> shown(seen.size());
  std::vector<SoftDraw> next;
  random = stream(Purpose::kNextAction);
  for (int i = 0; i < size; ++i) {
    const Transition& step = batch[i];
    const bool over = step.ending == Ending::kTerminated;
    update.terminated += over ? 1 : 0;
    update.truncated += step.ending == Ending::kTruncated ? 1 : 0;
    seen[i] = Observe(step.observation, normalizer.observations, task_).flatten();
    seen[size + i] =
        over ? seen[i] : Observe(step.next_observation, normalizer.observations, task_).flatten();
    std::vector<double> amounts;
    for (int k = 0; const float amount : step.continuous_action) {
      const v1::ContinuousActions& box = ContinuousOf(task_);
      amounts.push_back(box.low(k) == box.high(k) ? 0 : amount / box.high(k));
      ++k;
    }
    shown[i] = rule.Show(at::tensor(amounts, at::kDouble), step.discrete_action, judged[i]);
    next.push_back(rule.Act(seen[size + i], over ? step.mask : step.next_mask, random));
    shown[size + i] = rule.Show(next[i].amounts.detach(), next[i].choices, judged[i]);
  }

  NamedTensors measured;
  const Tensor targets =
      rule.Twins({parameters, "target.", false}, at::stack(seen), shown, &measured);
  const Tensor twins = rule.Twins({parameters, "", true}, at::stack(seen), shown, &measured);
  const Moments& returns = normalizer.returns;
  const double unit =
      returns.width() == 0 ? 1 : std::max(std::sqrt(returns.variance()[0]), returns.mean()[1] / 4);
  Tensor objective = at::zeros({}, at::kDouble);
  for (int i = 0; i < size; ++i) {
    const double discount = batch[i].ending == Ending::kTerminated ? 0 : sac.gamma();
    const double shift =
        static_cast<float>(batch[i].reward) / unit + discount * Number(alpha.dot(next[i].surplus));
    const Tensor lower = rule.Lower(targets, size + i, judged[i]);
    const Tensor p = next[i].probabilities[judged[i]].detach();
    for (const int twin : {0, 1}) {
      const Tensor own = rule.OptionsOf(
          twins[twin][i], judged[i])[choices == 0 ? 0 : batch[i].discrete_action[judged[i]]];
      if (sac.atoms() == 1) {
        objective = objective.sub(
            own[0].sub(shift + discount * Number(p.dot(rule.Means(lower)))).square().div(2));
        continue;
      }
      const Tensor shares = p.matmul(lower.softmax(1));
      const Tensor moved = rule.Atoms().mul(discount).add(shift);
      const Tensor gaps =
          moved.clamp(-5, 5).unsqueeze(1).sub(rule.Atoms()).abs().mul((sac.atoms() - 1) / 10.0);
      objective = objective.add(shares.matmul(gaps.neg().add(1).relu()).dot(own.log_softmax(0)));
      update.outside += Number(shares.mul(moved.abs().gt(5)).sum()) / 2;
    }
  }

  if ((number + 1) % sac.actor_every() == 0) {
    random = stream(Purpose::kActorAction);
    std::vector<SoftDraw> own;
    seen.resize(size);
    shown.resize(size);
    for (int i = 0; i < size; ++i) {
      own.push_back(rule.Act(seen[i], batch[i].mask, random));
      shown[i] = rule.Show(own[i].amounts, own[i].choices, judged[i]);
    }
    const Tensor verdicts = rule.Twins({parameters, "", false}, at::stack(seen), shown, nullptr);
    for (int i = 0; i < size; ++i) {
      const Tensor values = rule.Means(rule.Lower(verdicts, i, judged[i]));
      const Tensor& p = own[i].probabilities[judged[i]];
      objective = objective.add(p.detach().dot(values))
                      .add(p.dot(values.detach()).mul(choices))
                      .add(alpha.dot(own[i].surplus))
                      .sub(parameters.at("log_alpha").dot(own[i].surplus.detach()));
    }
  }

  objective.backward();
  for (const auto& [name, parameter] : parameters) {
    Tensor gradient =
        parameter.grad().defined() ? parameter.grad() : parameter.new_zeros(parameter.sizes());
    if (measured.contains(name))
      gradient = measured.at(name).sub(parameter).mul(0.05 * size).detach();
    gradient = gradient.contiguous();
    update.gradient[name].assign(gradient.const_data_ptr<double>(),
                                 gradient.const_data_ptr<double>() + gradient.numel());
  }
  return update;
}

}  // namespace eligo
