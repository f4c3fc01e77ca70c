#include "worker/device/kernels/collector.h"

#include <cmath>

namespace eligo::device {
namespace {

template <typename T>
void Copy(Operations& device, const T* from, int64_t count, T* to) {
  ForEach(device, count, [=] ELIGO_ANYWHERE(int64_t i) { to[i] = from[i]; });
}

constexpr double Normalized(const Rollout& rollout, float value, int64_t column) {
  return Standardized(value, rollout.scaling[column], rollout.scaling[rollout.width + column],
                      ObservationLimit({.variance = rollout.scaling[2 * rollout.width + column]}));
}

// Normalises one observation for each environment: `raw`, or else those before the present step.
template <typename Real>
void Observe(Operations& device, const Rollout& rollout, const float* raw, Real* inputs) {
  const int64_t values = rollout.envs() * rollout.width;
  ForEach(device, values, [=] ELIGO_ANYWHERE(int64_t i) {
    const float* from = raw ? raw : rollout.observations + rollout.controls->step * values;
    inputs[i] = Normalized(rollout, from[i], i % rollout.width);
  });
}

ELIGO_ANYWHERE void NoteFault(const Rollout& rollout, int64_t env, const Fault& fault) {
  if (rollout.faults[env].kind != Fault::kNoFault) return;
  rollout.faults[env] = fault;
  rollout.summary->has_fault = true;
}

constexpr int FirstLegal(const uint8_t* mask) {
  int option = 0;
  while (mask != nullptr && mask[option] == 0) ++option;
  return option;
}

template <typename Real>
ELIGO_ANYWHERE void DrawAction(const Played<Real>& played, int64_t env, const Real* policy) {
  const ActionSpace& space = played.space;
  const Controls& controls = *played.controls;
  const int64_t sample = controls.step * played.envs() + env;
  for (int64_t i = 0; i < space.policy_size(); ++i) {
    if (std::isfinite(policy[i])) continue;
    NoteFault(played, env, {Fault::kPolicy, 0, controls.step, i, policy[i], 0, 0});
  }

  const uint64_t clock = controls.clock + controls.step;
  const uint32_t index = played.range.first + env;
  RandomStream random(played.range.seed, Purpose::kAction, index, clock);
  const uint8_t* mask = played.MaskOf(sample);
  played.policies.SetLogits(sample, policy, mask, played.Sharpness());
  for (int64_t i = 0, at = 0; i < space.choices; at += space.sizes[i++]) {
    const Real* exponentials = played.policies.exponentials + sample * space.options + at;
    const double total = categorical::Total(exponentials, space.sizes[i]);
    const int drawn = categorical::Draw(exponentials, space.sizes[i], total, random.Uniform());
    // The host hears of a fault only after the rollout, which must get there.
    played.exchange.chosen[env * space.choices + i] =
        played.policies.chosen[sample * space.choices + i] =
            total > 0 ? drawn : FirstLegal(mask == nullptr ? nullptr : mask + at);
  }

  RandomStream held(played.range.seed, Purpose::kHeldNoise, index, clock / kHoldSteps);
  const Real* const means = policy + space.options;
  for (int64_t i = 0; i < space.dimensions; ++i) {
    auto noise = gaussian::Noise::Draw(means[space.dimensions + i], random);
    if (controls.settings.held_noise > 0) noise.Blend(held.Normal(), controls.settings.held_noise);
    played.policies.NoiseOf(sample, i) = noise;
    const double amount = played.amounts[sample * space.dimensions + i] = noise.Action(means[i]);
    played.exchange.amounts[env * space.dimensions + i] = space.units[i].ForEnvironment(amount);
  }
}

template <typename Real>
ELIGO_ANYWHERE void FollowEpisode(const Played<Real>& played, const Bootstraps<Real>& bootstraps,
                                  int64_t env) {
  const int64_t sample = played.controls->step * played.envs() + env;
  const double reward = played.rewards[sample] = played.exchange.rewards[env];
  const Ending ending = played.endings[sample] = played.exchange.endings[env];
  const int64_t options = played.masks == nullptr ? 0 : played.space.options;
  for (int64_t i = 0; i < options; ++i) {
    played.masks[(sample + played.envs()) * options + i] = played.exchange.masks[env * options + i];
  }
  EpisodeProgress episode = played.episodes[env];
  played.intensities[sample] = episode.Add(reward, played.gamma, played.intensity_decay);
  played.progress[sample] = episode;
  played.episodes[env] = ending == Ending::kNone ? episode : EpisodeProgress();
  if (ending == Ending::kNone) return;
  if (ending == Ending::kTruncated) bootstraps.layers[sample] = ++bootstraps.counts[env];
  Real* const state = static_cast<Real*>(played.states) + env * played.state_size;
  for (int64_t i = 0; i < played.state_size; ++i) state[i] = 0;
}

// Episodes are counted in runs of so many samples.
int64_t RunOf(const Rollout& rollout) { return std::ceil(std::sqrt(rollout.samples())); }

template <typename Real>
void ListEpisodes(Operations& device, const Played<Real>& played, int64_t* counts) {
  const int64_t run = RunOf(played);
  ForEach(device, run, [=] ELIGO_ANYWHERE(int64_t i) {
    int64_t count = 0;
    for (int64_t sample = i * run; sample < (i + 1) * run && sample < played.samples(); ++sample) {
      count += EndsEpisode(played.endings[sample]) ? 1 : 0;
    }
    counts[i] = count;
  });
  ForEach(device, kReportedEpisodes, [=] ELIGO_ANYWHERE(int64_t place) {
    int64_t total = 0;
    for (int64_t i = 0; i < run; ++i) total += counts[i];
    if (place == 0) played.summary->episode_count = total;
    int64_t earlier = total - 1 - place;
    if (earlier < 0) return;
    int64_t sample = 0;
    for (int64_t i = 0; earlier >= counts[i]; sample += run) earlier -= counts[i++];
    while (!EndsEpisode(played.endings[sample]) || earlier-- > 0) ++sample;
    const EpisodeProgress& episode = played.progress[sample];
    played.summary->episodes[place] = {sample / played.envs(), sample % played.envs(),
                                       episode.total_reward, episode.length};
  });
  Sum(
      device, played.envs(), 1,
      [=] ELIGO_ANYWHERE(int64_t env, int64_t) { return 1.0 * played.episodes[env].length; },
      [=] ELIGO_ANYWHERE(int64_t, double sum) {
        played.summary->running_steps = static_cast<int64_t>(sum);
      });
}

// NaN for an idle step.
struct Reading {
  constexpr float operator()(int64_t sample) const {
    return endings[sample] == Ending::kIdle ? NAN : column[sample * width];
  }

  const Ending* endings;
  const float* column;
  int64_t width;
};

// Measures again those elements of the observations that may have strays. `kept` is for how many
// readings are left of each.
template <typename Real>
void LeaveOutStrays(Operations& device, const Played<Real>& played, Fence* fences, double* kept) {
  const int64_t samples = played.samples();
  const int64_t width = played.width;
  const Ending* const endings = played.endings;
  const float* const rows = played.observations;
  const double* const running = played.scaling;
  double* const means = played.observation_moments;
  double* const variances = means + width;
  ForEach(device, width, [=] ELIGO_ANYWHERE(int64_t i) {
    const Spread rollout = {played.summary->played_steps, means[i], variances[i]};
    const Spread before = {played.controls->running_observations, running[i],
                           running[2 * width + i]};
    fences[i] = rollout.count == 0
                    ? Fence()
                    : FenceOf(before, rollout, samples, Reading{endings, rows + i, width});
  });
  // The count, the mean and the variance, of which each needs the one before.
  for (int pass = 0; pass < 3; ++pass) {
    Sum(
        device, samples, width,
        [=] ELIGO_ANYWHERE(int64_t sample, int64_t i) {
          if (fences[i].IsOpen()) return 0.0;
          const double value = Reading{endings, rows + i, width}(sample);
          if (!fences[i].Holds(value)) return 0.0;
          return pass == 0 ? 1.0 : pass == 1 ? value : (value - means[i]) * (value - means[i]);
        },
        [=] ELIGO_ANYWHERE(int64_t i, double sum) {
          if (fences[i].IsOpen()) return;
          if (pass == 0) kept[i] = sum;
          if (pass == 1) means[i] = kept[i] > 0 ? sum / kept[i] : running[i];
          if (pass < 2) return;
          variances[i] = kept[i] > 0 ? std::fmax(sum / kept[i], fences[i].least_variance)
                                     : running[2 * width + i];
        });
  }
}

// Without an order, it takes that minibatch of the sequences as they are.
template <typename Real>
void Gather(Operations& device, const Played<Real>& played, const Batch<Real>& batch,
            const Real* first_states, const int64_t* order, int minibatch) {
  const Rollout rollout = played;
  const Ending* endings = played.endings;
  ForEach(device, rollout.batch_rows(), [=] ELIGO_ANYWHERE(int64_t row) {
    const Minibatch part(rollout.sequences(), rollout.minibatches,
                         order ? rollout.controls->update.minibatch : minibatch);
    const int64_t place = row / rollout.sequence_steps;
    int64_t sample = -1;
    if (place < part.size) {
      sample = row % rollout.sequence_steps * rollout.envs() +
               (order ? order[part.first + place] : part.first + place);
    }
    batch.samples[row] = sample;
    batch.ended[row] = sample < 0 || endings[sample] != Ending::kNone;
  });
  ForEach(device, rollout.batch_rows() * rollout.width, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t sample = batch.samples[i / rollout.width];
    const int64_t column = i % rollout.width;
    batch.inputs[i] =
        sample < 0
            ? 0
            : Normalized(rollout, rollout.observations[sample * rollout.width + column], column);
  });
  const int64_t size = rollout.state_size;
  ForEach(device, rollout.batch_sequences() * size, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t env = batch.samples[i / size * rollout.sequence_steps];
    batch.first_states[i] = env < 0 ? 0 : first_states[env * size + i % size];
  });
}

// Keeps the batch's values, and the states that the bootstraps meet.
template <typename Real>
void Scatter(Operations& device, const Played<Real>& played, const Batch<Real>& batch,
             const Bootstraps<Real>& bootstraps) {
  ForEach(device, played.batch_rows(), [=] ELIGO_ANYWHERE(int64_t row) {
    if (batch.samples[row] >= 0) played.values[batch.samples[row]] = batch.values[row];
  });
  const int64_t size = played.state_size;
  ForEach(device, played.batch_rows() * size, [=] ELIGO_ANYWHERE(int64_t i) {
    const int64_t sample = batch.samples[i / size];
    if (sample < 0) return;
    Real* const state = bootstraps.states + sample % played.envs() * size + i % size;
    if (sample + played.envs() >= played.samples()) *state = batch.later_states[i];
    if (played.endings[sample] != Ending::kTruncated) return;
    state[bootstraps.layers[sample] * played.envs() * size] = batch.later_states[i];
  });
}

template <typename Real>
ELIGO_ANYWHERE void FindTdErrors(const Played<Real>& played, const Bootstraps<Real>& bootstraps,
                                 int64_t env) {
  const int64_t envs = played.envs();
  for (int64_t step = 0, i = env; step < played.steps; ++step, i += envs) {
    const Ending ending = played.endings[i];
    const double next = ending == Ending::kTruncated
                            ? bootstraps.values[bootstraps.layers[i] * envs + env]
                        : step + 1 < played.steps ? played.values[i + envs]
                                                  : bootstraps.values[env];
    const Real error = played.td_errors[i] =
        TdError(played.rewards[i], played.summary->reward_scaling, played.gamma, next, ending,
                played.values[i]);
    if (std::isfinite(error)) continue;
    NoteFault(played, env,
              {Fault::kTdError, played.controls->update.epoch, step, 0, error, played.rewards[i],
               played.values[i]});
  }
}

}  // namespace

template <typename Real>
Collector<Real>::Collector(Operations& device, Network& network, const Rollout& rollout)
    : device_(device), network_(network) {
  const auto reals = [&](int64_t count) { return device.Allocate<Real>(count); };
  const int64_t envs = rollout.envs();
  const int64_t samples = rollout.samples();
  const int64_t rows = rollout.batch_rows();
  const int64_t policy_size = rollout.space.policy_size();
  static_cast<Rollout&>(played_) = rollout;
  played_.policies = Policies<Real>::Allocate(device, rollout.space, samples);
  played_.amounts = device.Allocate<double>(samples * rollout.space.dimensions);
  played_.rewards = device.Allocate<double>(samples);
  played_.endings = device.Allocate<Ending>(samples);
  played_.progress = device.Allocate<EpisodeProgress>(samples);
  played_.intensities = device.Allocate<double>(samples);
  played_.values = reals(samples);
  played_.td_errors = reals(samples);
  batch_ = {.samples = device.Allocate<int64_t>(rows),
            .inputs = reals(rows * rollout.width),
            .first_states = reals(rollout.batch_sequences() * rollout.state_size),
            .ended = device.Allocate<bool>(rows),
            .policy = reals(rows * policy_size),
            .values = reals(rows),
            .later_states = reals(rows * rollout.state_size),
            .at_policy = reals(rows * policy_size),
            .at_values = reals(rows)};
  bootstraps_ = {.counts = device.Allocate<int32_t>(envs),
                 .layers = device.Allocate<int32_t>(samples),
                 .observations = device.Allocate<float>(rollout.most_cuts * envs * rollout.width),
                 .states = reals((rollout.most_cuts + 1) * envs * rollout.state_size),
                 .values = reals((rollout.most_cuts + 1) * envs)};
  first_states_ = reals(envs * rollout.state_size);
  inputs_ = reals(envs * rollout.width);
  policy_ = reals(envs * policy_size);
  episode_counts_ = device.Allocate<int64_t>(RunOf(rollout));
  if (rollout.observation_moments != nullptr && rollout.normalizer_version > 1) {
    fences_ = device.Allocate<Fence>(rollout.width);
    kept_ = device.Allocate<double>(rollout.width);
  }
}

template <typename Real>
void Collector<Real>::Begin() {
  const Rollout rollout = played_;
  const auto rewind = [&](auto* steps, int64_t each) {
    Copy(device_, steps + rollout.samples() * each, rollout.envs() * each, steps);
  };
  rewind(rollout.observations, rollout.width);
  if (rollout.masks != nullptr) rewind(rollout.masks, rollout.space.options);
  Copy(device_, static_cast<const Real*>(rollout.states), rollout.envs() * rollout.state_size,
       first_states_);
  int32_t* const counts = bootstraps_.counts;
  ForEach(device_, rollout.envs(), [=] ELIGO_ANYWHERE(int64_t env) {
    counts[env] = 0;
    rollout.faults[env].kind = Fault::kNoFault;
    if (env == 0) rollout.summary->has_fault = false;
  });
}

template <typename Real>
void Collector<Real>::Act() {
  const Played<Real> played = played_;
  const Real* const policy = policy_;
  Observe(device_, played, nullptr, inputs_);
  network_.Act(played.envs(), inputs_, played.states, policy_);
  ForEach(device_, played.envs(), [=] ELIGO_ANYWHERE(int64_t env) {
    DrawAction(played, env, policy + env * played.space.policy_size());
  });
}

template <typename Real>
void Collector<Real>::Take() {
  const Played<Real> played = played_;
  const Bootstraps<Real> bootstraps = bootstraps_;
  const int64_t values = played.envs() * played.width;
  ForEach(device_, values, [=] ELIGO_ANYWHERE(int64_t i) {
    const Exchange& from = played.exchange;
    const int64_t env = i / played.width;
    const int64_t column = i % played.width;
    played.observations[(played.controls->step + 1) * values + i] =
        from.packing->At(from.rows, env, column);
    if (from.endings[env] != Ending::kTruncated) return;
    bootstraps.observations[bootstraps.counts[env] * values + i] =
        from.packing->At(from.rows, from.last_rows[env], column);
  });
  ForEach(device_, played.envs(),
          [=] ELIGO_ANYWHERE(int64_t env) { FollowEpisode(played, bootstraps, env); });
  Controls* const controls = played.controls;
  ForEach(device_, 1, [=] ELIGO_ANYWHERE(int64_t) { ++controls->step; });
}

template <typename Real>
void Collector<Real>::End() {
  const Played<Real> played = played_;
  Sum(
      device_, played.samples(), 2,
      [=] ELIGO_ANYWHERE(int64_t sample, int64_t column) {
        return column == 0 ? played.policies.Entropy(sample) : played.IsIdle(sample) ? 0.0 : 1.0;
      },
      [=] ELIGO_ANYWHERE(int64_t column, double sum) {
        if (column == 0) played.figures[kEntropySlot] = {sum, 1.0 * played.samples()};
        if (column == 1) played.summary->played_steps = sum;
      });
  Sum(
      device_, played.samples(), played.space.dimensions,
      [=] ELIGO_ANYWHERE(int64_t sample, int64_t i) {
        const ActionUnits& units = played.space.units[i];
        const float amount =
            units.ForEnvironment(played.amounts[sample * played.space.dimensions + i]);
        return amount <= units.low || amount >= units.high ? 1.0 : 0.0;
      },
      [=] ELIGO_ANYWHERE(int64_t i, double sum) { played.at_bounds[i] = sum; });
  Measure(
      played.observation_moments == nullptr ? 0 : played.width,
      [=] ELIGO_ANYWHERE(int64_t sample, int64_t column) {
        return played.observations[sample * played.width + column];
      },
      played.observation_moments);
  if (fences_ != nullptr) LeaveOutStrays(device_, played, fences_, kept_);
  Measure(
      1,
      [=] ELIGO_ANYWHERE(int64_t sample, int64_t) {
        return played.progress[sample].discounted_return;
      },
      played.summary->return_moments);
  ForEach(device_, 1, [=] ELIGO_ANYWHERE(int64_t) {
    Summary& summary = *played.summary;
    const Spread returns = {summary.played_steps, summary.return_moments[0],
                            summary.return_moments[1]};
    summary.reward_scaling =
        played.scales_rewards
            ? ScaleRewards(played.controls->running_returns, returns, played.normalizer_version)
            : RewardScaling();
  });
  ListEpisodes(device_, played, episode_counts_);
}

template <typename Real>
void Collector<Real>::Criticize(bool keep_pass) {
  const Played<Real> played = played_;
  const Bootstraps<Real> bootstraps = bootstraps_;
  for (int minibatch = 0; minibatch < played.minibatches; ++minibatch) {
    Gather(device_, played, batch_, first_states_, nullptr, minibatch);
    if (keep_pass || played.state_size > 0) {
      network_.Unroll(batch_.inputs, batch_.first_states, batch_.ended);
      network_.Read(nullptr, batch_.values, batch_.later_states);
    } else {
      network_.Values(played.batch_rows(), batch_.inputs, nullptr, batch_.values);
    }
    Scatter(device_, played, batch_, bootstraps);
  }

  const int64_t envs = played.envs();
  for (int64_t layer = 0; layer <= cuts; ++layer) {
    Observe(device_, played,
            layer == 0 ? played.observations + played.samples() * played.width
                       : bootstraps.observations + (layer - 1) * envs * played.width,
            inputs_);
    network_.Values(envs, inputs_, bootstraps.states + layer * envs * played.state_size,
                    bootstraps.values + layer * envs);
  }

  ForEach(device_, envs,
          [=] ELIGO_ANYWHERE(int64_t env) { FindTdErrors(played, bootstraps, env); });
  Sum(
      device_, played.samples(), 1,
      [=] ELIGO_ANYWHERE(int64_t sample, int64_t) { return std::abs(played.td_errors[sample]); },
      [=] ELIGO_ANYWHERE(int64_t, double sum) {
        played.figures[kTdErrorSlot] = {sum, 1.0 * played.samples()};
      });
}

template <typename Real>
void Collector<Real>::Unroll(const int64_t* order) {
  Gather(device_, played_, batch_, first_states_, order, 0);
  network_.Unroll(batch_.inputs, batch_.first_states, batch_.ended);
  network_.Read(batch_.policy, batch_.values, nullptr);
}

template class Collector<float>;
template class Collector<double>;

}  // namespace eligo::device
