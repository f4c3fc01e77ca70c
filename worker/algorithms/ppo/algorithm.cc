#include "worker/algorithms/ppo/algorithm.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "core/job/actions.h"
#include "core/job/model.h"
#include "core/job/task.h"
#include "worker/algorithms/ppo/figures.h"
#include "worker/algorithms/ppo/kernels.h"
#include "worker/algorithms/ppo/rule.h"
#include "worker/algorithms/ppo/shuffle.h"
#include "worker/algorithms/ppo/surrogate.h"
#include "worker/device/recipe.h"
#include "worker/phase_clock.h"
#include "worker/rollout/collector.h"

namespace eligo::ppo {
namespace {

int64_t SamplesOf(const JobSetup& setup) { return int64_t{setup.config.envs} * setup.config.steps; }

// A minibatch is of sequences: single samples or, for a recurrent model, whole environments. The
// network that learns takes the largest, with each sequence as an environment.
NetworkConfig MinibatchConfig(const JobSetup& setup) {
  const int steps = IsRecurrent(setup.spec.model()) ? setup.config.steps : 1;
  const int64_t parts = setup.spec.ppo().minibatches();
  const int64_t largest =
      std::min<int64_t>((SamplesOf(setup) / steps + parts - 1) / parts, INT32_MAX);
  return {.envs = static_cast<int>(largest), .steps = steps, .device = setup.config.device};
}

template <typename Real>
class PpoShard final : public Shard {
 public:
  PpoShard(std::shared_ptr<const JobSetup> setup, int index)
      : setup_(std::move(setup)),
        spec_(setup_->spec.ppo()),
        envs_(setup_->config.envs),
        samples_(SamplesOf(*setup_)),
        width_(setup_->graph.observation_size()),
        policy_size_(setup_->graph.policy_size()),
        state_size_(setup_->graph.state_size),
        batch_(MinibatchConfig(*setup_)),
        most_(static_cast<size_t>(batch_.envs) * batch_.steps),
        collector_(*setup_, index, spec_.gamma()),
        surrogate_(setup_->task, ActionUnitsOf(setup_->task, setup_->spec.normalize()),
                   policy_size_, most_),
        packs_(ObservationRows::Packs(*setup_)),
        inputs_(packs_ ? 0 : samples_ * width_),
        raw_(packs_ ? width_ : 0),
        actions_{
            .discrete = std::vector<int32_t>(samples_ * setup_->task.discrete().sizes_size()),
            .continuous = std::vector<double>(samples_ * ContinuousOf(setup_->task).low_size()),
            .log_probabilities = std::vector<double>(samples_)},
        bootstrap_values_(samples_ + envs_),
        advantages_(samples_),
        targets_(samples_),
        states_(samples_ * state_size_),
        bootstrap_states_((samples_ + envs_) * state_size_),
        order_(samples_ / batch_.steps),
        minibatch_{.samples = std::vector<int64_t>(most_),
                   .inputs = std::vector<Real>(most_ * width_),
                   .first_states = std::vector<Real>(batch_.envs * state_size_),
                   .endings = std::vector<Ending>(most_),
                   .policy = std::vector<Real>(most_ * policy_size_),
                   .values = std::vector<Real>(most_),
                   .actor_gradient = std::vector<Real>(most_ * policy_size_),
                   .critic_gradient = std::vector<Real>(most_)} {}

  absl::Status Start(const Buffer& saved) {
    ELIGO_RETURN_IF_ERROR(collector_.Open());
    ELIGO_ASSIGN_OR_RETURN(network_, setup_->backend.MakeNetwork<Real>(setup_->graph, batch_));
    return collector_.Start(saved,
                            [](Sections&, std::span<const uint8_t>) { return absl::OkStatus(); });
  }

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    const FlushSubnormals flush;
    const UpdateIndex update = snapshot.update;
    RoundResult result = {.gradient = TensorList::Uninitialized(setup_->graph.gradient)};
    if (update.collects()) ELIGO_RETURN_IF_ERROR(Collect(snapshot, result));
    if (!collected_ || update.minibatch < 0 || update.minibatch >= spec_.minibatches()) {
      return absl::AbortedError("the shard has no such minibatch");
    }
    PhaseClock::Enter(Phase::kForward);
    ELIGO_RETURN_IF_ERROR(network_->SetParameters(snapshot.weights.parameters));
    if (update.minibatch == 0) {
      if (update.collects() || spec_.recompute_advantages()) {
        ELIGO_RETURN_IF_ERROR(
            Estimate(snapshot.weights.parameters, update.collects() ? &result.report : nullptr));
      }
      Shuffle(update.epoch);
    }
    const Minibatch part(std::ssize(order_), spec_.minibatches(), update.minibatch);
    ELIGO_RETURN_IF_ERROR(
        Learn(std::span(order_).subspan(part.first, part.size), snapshot.steps, result));
    ELIGO_RETURN_IF_ERROR(collector_.Imitate(snapshot, part.size * batch_.steps, result));
    PhaseClock::Enter(Phase::kAggregation);
    return result;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override { return collector_.Save({}, spool); }
  int abandoned_episodes() const override { return collector_.abandoned_episodes(); }

 private:
  absl::Status Collect(const Snapshot& snapshot, RoundResult& result) {
    const double held_noise = setup_->HeldNoise(snapshot.steps);
    ELIGO_RETURN_IF_ERROR(collector_.Collect(snapshot, {.held_noise = held_noise}, result));
    const Player<Real>& player = collector_.player();
    if (!packs_) player.Normalize(player.raw_observations(), inputs_);
    actions_.ClearSums();
    player.distribution().Recall(actions_);
    collected_ = true;

    ReportFigure(kEntropyFigure, {actions_.entropy, 1.0 * samples_}, result.report);
    if (const double count = actions_.continuous.size(); count > 0) {
      ReportFigure(kDeviationFigure, {actions_.deviation, count}, result.report);
      ReportFigure(kClippedActionsFigure, {actions_.clipped, count}, result.report);
    }
    return absl::OkStatus();
  }

  // Fills the advantages and the critic's targets, from the present parameters. With a report, it
  // also says how good the critic is.
  absl::Status Estimate(const TensorList& parameters, v1::RolloutReport* report) {
    const Player<Real>& player = collector_.player();
    const std::span<const Real> successors = player.bootstrap_observations();
    const std::span<Real> bootstrap =
        std::span(bootstrap_values_).first(successors.size() / width_);
    // They hold the values and the TD errors first.
    ELIGO_RETURN_IF_ERROR(state_size_ == 0 ? FindValues() : Unroll(parameters));
    ELIGO_RETURN_IF_ERROR(network_->Values(
        successors, std::span(bootstrap_states_).first(bootstrap.size() * state_size_), bootstrap));
    ELIGO_RETURN_IF_ERROR(collector_.ComputeTdErrors(targets_, bootstrap, advantages_));

    const double decay = spec_.gamma() * spec_.gae_lambda();
    double td_error_sum = 0;
    for (size_t i = samples_; i-- > 0;) {
      td_error_sum += std::abs(advantages_[i]);
      const double next = i + envs_ < samples_ ? advantages_[i + envs_] : 0;
      advantages_[i] = Advantage(advantages_[i], player.endings()[i], decay, next);
      targets_[i] += advantages_[i];
    }

    const Moments moments = collector_.Measure(std::span<const Real>(advantages_), 1);
    if (report != nullptr) {
      ReportFigure(kTdErrorFigure, {td_error_sum, 1.0 * samples_}, *report);
      const double variance = collector_.Measure(std::span<const Real>(targets_), 1).variance()[0];
      ReportFigure(kExplainedVarianceFigure, {variance - moments.variance()[0], variance}, *report);
    }
    if (spec_.normalize_advantages()) {
      const double mean = moments.mean()[0];
      const double deviation = std::sqrt(moments.variance()[0]);
      for (Real& advantage : advantages_)
        advantage = NormalizedAdvantage(advantage, mean, deviation);
    }
    return absl::OkStatus();
  }

  absl::Status FindValues() {
    if (!packs_) return network_->Values(inputs_, {}, targets_);
    for (size_t first = 0; first < samples_; first += most_) {
      const size_t count = std::min(most_, samples_ - first);
      for (size_t row = 0; row < count; ++row) GatherInputs(first + row, row);
      ELIGO_RETURN_IF_ERROR(network_->Values(std::span(minibatch_.inputs).first(count * width_), {},
                                             std::span(targets_).subspan(first, count)));
    }
    return absl::OkStatus();
  }

  // Into that row of the minibatch.
  void GatherInputs(size_t sample, size_t row) {
    const std::span<Real> inputs = std::span(minibatch_.inputs).subspan(row * width_, width_);
    if (!packs_) return void(std::copy_n(&inputs_[sample * width_], width_, inputs.begin()));
    collector_.player().observations().Read(sample, 0, raw_);
    collector_.player().Normalize(raw_, inputs);
  }

  // Computes the rollout's states again from its first ones, for its values and its bootstraps.
  absl::Status Unroll(const TensorList& parameters) {
    const Player<Real>& player = collector_.player();
    Network<Real>& network = player.network();
    ELIGO_RETURN_IF_ERROR(network.SetParameters(parameters));
    ELIGO_RETURN_IF_ERROR(network.SetEndings(player.endings()));
    ELIGO_RETURN_IF_ERROR(network.Unroll(inputs_, player.first_states(), {}, states_));
    auto next = bootstrap_states_.begin();
    for (size_t i = 0; i < samples_; ++i) {
      if (player.endings()[i] != Ending::kTruncated) continue;
      next = std::copy_n(&states_[i * state_size_], state_size_, next);
    }
    // Where an episode has just ended, the value of the next one's start goes unused.
    std::ranges::copy(std::span(states_).last(envs_ * state_size_), next);
    return network.BatchValues(targets_);
  }

  void Shuffle(int epoch) {
    const CheckedEnvironment& environment = collector_.player().environment();
    const uint64_t rollout = environment.clock() / setup_->config.steps - 1;
    RandomStream random = ShuffleStream(environment.range(), rollout, spec_.epochs(), epoch);
    ShuffleAnew(random, order_);
  }

  // Fills the minibatch. A smaller one repeats its last sequence, as samples that count for
  // nothing, like idle steps.
  void Gather(std::span<const int64_t> sequences) {
    const Player<Real>& player = collector_.player();
    for (size_t row = 0, step = 0; row < most_; ++step) {
      for (size_t i = 0; std::cmp_less(i, batch_.envs); ++i, ++row) {
        const int64_t sample = step * envs_ + sequences[std::min(i, sequences.size() - 1)];
        const bool counts = i < sequences.size() && player.endings()[sample] != Ending::kIdle;
        minibatch_.samples[row] = counts ? sample : kNone;
        GatherInputs(sample, row);
        if (state_size_ == 0) continue;
        minibatch_.endings[row] = player.endings()[sample];
        if (step > 0) continue;
        std::copy_n(&player.first_states()[sample * state_size_], state_size_,
                    &minibatch_.first_states[i * state_size_]);
      }
    }
  }

  absl::Status Learn(std::span<const int64_t> sequences, int64_t steps, RoundResult& result) {
    Gather(sequences);
    auto& [samples, inputs, first_states, endings, policy, values, actor_gradient,
           critic_gradient] = minibatch_;
    ELIGO_RETURN_IF_ERROR(network_->SetEndings(endings));
    ELIGO_RETURN_IF_ERROR(network_->Unroll(inputs, first_states, policy, {}));
    ELIGO_RETURN_IF_ERROR(network_->BatchValues(values));

    PhaseClock::Enter(Phase::kBackward);
    const auto sums = surrogate_.Differentiate(
        {.actions = actions_,
         .masks = collector_.player().masks(),
         .advantages = advantages_,
         .clip = setup_->Scheduled(spec_.clip(), steps),
         .entropy_weight = setup_->Scheduled(spec_.entropy_weight(), steps),
         .noise_weight = setup_->Scheduled(spec_.noise_weight(), steps),
         .bound_weight = spec_.bound_weight()},
        samples, policy, actor_gradient);
    for (size_t i = 0; i < samples.size(); ++i) {
      critic_gradient[i] =
          samples[i] == kNone ? 0
                              : CriticSlope(values[i], targets_[samples[i]], spec_.critic_weight());
    }
    const double count = samples.size() - std::ranges::count(samples, kNone);
    ReportFigure(kDivergenceFigure, {sums.divergence, count}, result.report);
    ReportFigure(kClippedRatiosFigure, {sums.clipped, count}, result.report);
    return network_->Backward({actor_gradient, critic_gradient}, result.gradient);
  }

  const std::shared_ptr<const JobSetup> setup_;
  const v1::PpoSpec& spec_;
  const size_t envs_;
  const size_t samples_;  // In a rollout.
  const size_t width_;    // Of an observation.
  const size_t policy_size_;
  const size_t state_size_;
  const NetworkConfig batch_;
  const size_t most_;  // Samples in a minibatch.
  Collector<Real> collector_;
  std::unique_ptr<Network<Real>> network_;  // The one that learns. The player has its own.
  Surrogate<Real> surrogate_;
  bool collected_ = false;

  const bool packs_;  // The observations are normalised one at a time, from the player's.

  // Of the rollout, each [steps, envs, ...].
  std::vector<Real> inputs_;
  std::vector<float> raw_;  // Of one sample.
  DrawnActions actions_;
  std::vector<Real> bootstrap_values_;
  std::vector<Real> advantages_;
  std::vector<Real> targets_;
  std::vector<Real> states_;  // After each step, under the present parameters.
  std::vector<Real> bootstrap_states_;
  std::vector<int64_t> order_;  // Of its sequences in this epoch.

  // Each [steps, sequences, ...].
  struct {
    std::vector<int64_t> samples;  // Within the rollout, or kNone.
    std::vector<Real> inputs;
    std::vector<Real> first_states;
    std::vector<Ending> endings;
    std::vector<Real> policy;
    std::vector<Real> values;
    std::vector<Real> actor_gradient;
    std::vector<Real> critic_gradient;
  } minibatch_;
};

double ShardMemory(const JobSetup& setup) {
  const Graph& graph = setup.graph;
  const NetworkConfig minibatch = MinibatchConfig(setup);
  return WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
    const double inputs = ObservationRows::Packs(setup) ? 0 : graph.observation_size();
    const double per_sample =
        sizeof(Real) * (inputs + 2.0 * graph.state_size + 3) + 4.0 * graph.policy_size() + 16;
    const double in_minibatch =
        sizeof(Real) * (graph.observation_size() + 4.0 * graph.policy_size() + 3) +
        12.0 * graph.policy_size() + 17;
    return Collector<Real>::EstimateMemory(setup) + per_sample * SamplesOf(setup) +
           in_minibatch * minibatch.envs * minibatch.steps + graph.gradient.bytes() +
           setup.backend.EstimateMemory(graph, Player<Real>::NetworkConfigOf(setup, setup.config)) +
           setup.backend.EstimateMemory(graph, minibatch);
  });
}

v1::UpdatePlan Updates(const JobSetup& setup) {
  const v1::JobSpec& spec = setup.spec;
  v1::UpdatePlan plan;
  plan.set_epochs(spec.ppo().epochs());
  plan.set_minibatches(spec.ppo().minibatches());
  plan.set_whole_sequences(IsRecurrent(spec.model()));
  if (spec.ppo().has_target_kl()) {
    plan.set_limited_figure(kDivergenceFigure);
    plan.set_limit(spec.ppo().target_kl());
  }
  if (spec.ppo().has_adaptive_rate()) {
    plan.set_adapting_figure(kDivergenceFigure);
    plan.set_adapting_min(spec.ppo().adaptive_rate().min_kl());
    plan.set_adapting_max(spec.ppo().adaptive_rate().max_kl());
  }
  return plan;
}

absl::StatusOr<std::unique_ptr<Shard>> Start(std::shared_ptr<const JobSetup> setup, int index,
                                             const Buffer& state) {
  return WithReal(setup->graph.parameters.type(),
                  [&]<typename Real>(Real) -> absl::StatusOr<std::unique_ptr<Shard>> {
                    auto shard = std::make_unique<PpoShard<Real>>(std::move(setup), index);
                    ELIGO_RETURN_IF_ERROR(shard->Start(state));
                    return shard;
                  });
}

device::Recipe RecipeOf(const JobSetup& setup) {
  using Figure = device::Recipe::Figure;
  const v1::PpoSpec& spec = setup.spec.ppo();
  const Constants constants = {spec.gae_lambda(), spec.critic_weight(), spec.bound_weight(),
                               spec.normalize_advantages(), spec.recompute_advantages()};
  device::Recipe recipe = {
      .gamma = spec.gamma(),
      .plan = Updates(setup),
      .figures = {{kDivergenceFigure, Figure::kAlways},
                  {kClippedRatiosFigure, Figure::kAlways},
                  {kExplainedVarianceFigure, Figure::kOnce}},
      .bytes_per_sample = 40 + (8 + 20.0 * setup.graph.policy_size()) / spec.minibatches(),
      .settings =
          [&](int64_t steps) {
            device::Settings settings = {.held_noise = setup.HeldNoise(steps)};
            settings.scheduled[kClip] = setup.Scheduled(spec.clip(), steps);
            settings.scheduled[kEntropyWeight] = setup.Scheduled(spec.entropy_weight(), steps);
            settings.scheduled[kNoiseWeight] = setup.Scheduled(spec.noise_weight(), steps);
            return settings;
          },
      .make_updates = device::UpdatesFrom<Kernels>(constants)};
  if (ContinuousOf(setup.task).low_size() > 0) {
    recipe.figures.push_back({kDeviationFigure, Figure::kOnce});
    recipe.figures.push_back({kClippedActionsFigure, Figure::kOnce});
  }
  return recipe;
}

}  // namespace

const Algorithm kAlgorithm = {.shard_memory = ShardMemory,
                              .shard_state = EstimateSavedShard,
                              .updates = Updates,
                              .start_shard = Start,
                              .recipe = RecipeOf};

}  // namespace eligo::ppo
