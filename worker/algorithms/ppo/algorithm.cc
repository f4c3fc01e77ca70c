#include "worker/algorithms/ppo/algorithm.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "core/job/task.h"
#include "worker/algorithms/ppo/rule.h"
#include "worker/algorithms/ppo/surrogate.h"
#include "worker/phase_clock.h"
#include "worker/rollout/collector.h"

namespace eligo::ppo {
namespace {

constexpr char kDivergenceFigure[] = "ppo/kl";
constexpr double kDeviationEpsilon = 1e-8;

int64_t SamplesOf(const JobSetup& setup) { return int64_t{setup.config.envs} * setup.config.steps; }

// The network that learns takes the largest minibatch, as one step of that many environments.
NetworkConfig MinibatchConfig(const JobSetup& setup) {
  const int64_t parts = setup.spec.ppo().minibatches();
  const int64_t largest = std::min<int64_t>((SamplesOf(setup) + parts - 1) / parts, INT32_MAX);
  return {.envs = static_cast<int>(largest), .device = setup.config.device};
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
        most_(MinibatchConfig(*setup_).envs),
        collector_(*setup_, index, spec_.gamma()),
        surrogate_(setup_->task, setup_->spec.normalize().actions(), policy_size_, most_),
        inputs_(samples_ * width_),
        actions_{
            .discrete = std::vector<int32_t>(samples_ * setup_->task.discrete().sizes_size()),
            .continuous = std::vector<double>(samples_ * ContinuousOf(setup_->task).low_size()),
            .log_probabilities = std::vector<double>(samples_)},
        bootstrap_values_(samples_ + envs_),
        advantages_(samples_),
        targets_(samples_),
        order_(samples_),
        minibatch_{.inputs = std::vector<Real>(most_ * width_),
                   .policy = std::vector<Real>(most_ * policy_size_),
                   .values = std::vector<Real>(most_),
                   .actor_gradient = std::vector<Real>(most_ * policy_size_),
                   .critic_gradient = std::vector<Real>(most_)} {}

  absl::Status Start(const Buffer& saved) {
    ELIGO_RETURN_IF_ERROR(collector_.Open());
    ELIGO_ASSIGN_OR_RETURN(
        network_, setup_->backend.MakeNetwork<Real>(setup_->graph, MinibatchConfig(*setup_)));
    return collector_.Start(saved,
                            [](Sections&, std::span<const uint8_t>) { return absl::OkStatus(); });
  }

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    const FlushSubnormals flush;
    const RoundSpec round = snapshot.round;
    RoundResult result = {.gradient = TensorList::Uninitialized(setup_->graph.gradient)};
    if (round.collects()) ELIGO_RETURN_IF_ERROR(Collect(snapshot, result));
    if (!collected_ || round.minibatch < 0 || round.minibatch >= spec_.minibatches()) {
      return absl::AbortedError("the shard has no such minibatch");
    }
    PhaseClock::Enter(Phase::kForward);
    ELIGO_RETURN_IF_ERROR(network_->SetParameters(snapshot.weights.parameters));
    if (round.minibatch == 0) {
      if (round.collects() || spec_.recompute_advantages()) {
        ELIGO_RETURN_IF_ERROR(Estimate(round.collects() ? &result.report : nullptr));
      }
      Shuffle(round.epoch);
    }
    const Minibatch part(samples_, spec_.minibatches(), round.minibatch);
    ELIGO_RETURN_IF_ERROR(
        Learn(std::span(order_).subspan(part.first, part.size), snapshot.steps, result));
    PhaseClock::Enter(Phase::kAggregation);
    return result;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override { return collector_.Save({}, spool); }
  int abandoned_episodes() const override { return collector_.abandoned_episodes(); }

 private:
  absl::Status Collect(const Snapshot& snapshot, RoundResult& result) {
    const double held_noise = setup_->Scheduled(spec_.held_noise(), snapshot.steps);
    ELIGO_RETURN_IF_ERROR(collector_.Collect(snapshot.weights, {.held_noise = held_noise}, result));
    const Actor<Real>& actor = collector_.actor();
    actor.Normalize(actor.raw_observations(), inputs_);
    actions_.ClearSums();
    actor.distribution().Recall(actions_);
    collected_ = true;

    result.report.set_entropy_sum(actions_.entropy);
    if (const double count = actions_.continuous.size(); count > 0) {
      ReportFigure("ppo/action_deviation", {actions_.deviation, count}, result.report);
      ReportFigure("ppo/clipped_actions", {actions_.clipped, count}, result.report);
    }
    return absl::OkStatus();
  }

  // Fills the advantages and the critic's targets, from the present parameters. With a report, it
  // also says how good the critic is.
  absl::Status Estimate(v1::RolloutReport* report) {
    const Actor<Real>& actor = collector_.actor();
    const std::span<const Real> successors = actor.bootstrap_observations();
    const std::span<Real> bootstrap =
        std::span(bootstrap_values_).first(successors.size() / width_);
    // They hold the values and the TD errors first.
    ELIGO_RETURN_IF_ERROR(network_->Values(inputs_, targets_));
    ELIGO_RETURN_IF_ERROR(network_->Values(successors, bootstrap));
    ELIGO_RETURN_IF_ERROR(collector_.ComputeTdErrors(targets_, bootstrap, advantages_));

    const double decay = spec_.gamma() * spec_.gae_lambda();
    double td_error_sum = 0;
    for (size_t i = samples_; i-- > 0;) {
      td_error_sum += std::abs(advantages_[i]);
      const double next = i + envs_ < samples_ ? advantages_[i + envs_] : 0;
      advantages_[i] = Advantage(advantages_[i], actor.endings()[i], decay, next);
      targets_[i] += advantages_[i];
    }

    const Moments moments = Moments::Of(std::span<const Real>(advantages_), 1);
    if (report != nullptr) {
      report->set_td_error_sum(td_error_sum);
      const double variance = Moments::Of(std::span<const Real>(targets_), 1).variance()[0];
      ReportFigure("ppo/explained_variance", {variance - moments.variance()[0], variance}, *report);
    }
    if (spec_.normalize_advantages()) {
      const double mean = moments.mean()[0];
      const double deviation = std::sqrt(moments.variance()[0]) + kDeviationEpsilon;
      for (Real& advantage : advantages_) advantage = (advantage - mean) / deviation;
    }
    return absl::OkStatus();
  }

  // Fisher and Yates's.
  void Shuffle(int epoch) {
    const CheckedEnvironment& environment = collector_.actor().environment();
    const uint64_t rollout = environment.clock() / setup_->config.steps - 1;
    RandomStream random(environment.range().seed, Purpose::kShuffle, environment.range().first,
                        rollout * spec_.epochs() + epoch);
    std::iota(order_.begin(), order_.end(), 0);
    for (size_t left = samples_; left > 1; --left)
      std::swap(order_[left - 1], order_[random.Bits64() % left]);
  }

  absl::Status Learn(std::span<const int64_t> samples, int64_t steps, RoundResult& result) {
    auto& [inputs, policy, values, actor_gradient, critic_gradient] = minibatch_;
    // A smaller minibatch repeats its last sample, with no gradient.
    for (size_t i = 0; i < most_; ++i) {
      std::copy_n(&inputs_[samples[std::min(i, samples.size() - 1)] * width_], width_,
                  &inputs[i * width_]);
    }
    std::fill(actor_gradient.begin() + samples.size() * policy_size_, actor_gradient.end(), 0);
    std::fill(critic_gradient.begin() + samples.size(), critic_gradient.end(), 0);
    ELIGO_RETURN_IF_ERROR(network_->Act(0, inputs, policy));
    ELIGO_RETURN_IF_ERROR(network_->Evaluate(values));

    PhaseClock::Enter(Phase::kBackward);
    const auto sums = surrogate_.Differentiate(
        {.actions = actions_,
         .masks = collector_.actor().masks(),
         .advantages = advantages_,
         .clip = setup_->Scheduled(spec_.clip(), steps),
         .entropy_weight = setup_->Scheduled(spec_.entropy_weight(), steps),
         .bound_weight = spec_.bound_weight()},
        samples, policy, actor_gradient);
    for (size_t i = 0; i < samples.size(); ++i) {
      critic_gradient[i] = CriticSlope(values[i], targets_[samples[i]], spec_.critic_weight());
    }
    const double count = samples.size();
    ReportFigure(kDivergenceFigure, {sums.divergence, count}, result.report);
    ReportFigure("ppo/clipped_ratios", {sums.clipped, count}, result.report);
    return network_->Backward({actor_gradient, critic_gradient}, result.gradient);
  }

  const std::shared_ptr<const JobSetup> setup_;
  const v1::PpoSpec& spec_;
  const size_t envs_;
  const size_t samples_;  // In a rollout.
  const size_t width_;    // Of an observation.
  const size_t policy_size_;
  const size_t most_;  // Samples in a minibatch.
  Collector<Real> collector_;
  std::unique_ptr<Network<Real>> network_;  // The one that learns. The actor has its own.
  Surrogate<Real> surrogate_;
  bool collected_ = false;

  // Of the rollout, each [steps, envs, ...].
  std::vector<Real> inputs_;
  DrawnActions actions_;
  std::vector<Real> bootstrap_values_;
  std::vector<Real> advantages_;
  std::vector<Real> targets_;
  std::vector<int64_t> order_;  // Of its samples in this epoch.

  struct {
    std::vector<Real> inputs;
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
    const double per_sample =
        sizeof(Real) * (graph.observation_size() + 3.0) + 4.0 * graph.policy_size() + 16;
    const double in_minibatch =
        sizeof(Real) * (graph.observation_size() + 4.0 * graph.policy_size() + 2);
    return Collector<Real>::EstimateMemory(setup) + per_sample * SamplesOf(setup) +
           in_minibatch * minibatch.envs + graph.gradient.bytes() +
           setup.backend.EstimateMemory(graph, setup.config) +
           setup.backend.EstimateMemory(graph, minibatch);
  });
}

v1::UpdatePlan Updates(const v1::JobSpec& spec) {
  v1::UpdatePlan plan;
  plan.set_epochs(spec.ppo().epochs());
  plan.set_minibatches(spec.ppo().minibatches());
  if (spec.ppo().has_target_kl()) {
    plan.set_limited_figure(kDivergenceFigure);
    plan.set_limit(spec.ppo().target_kl());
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

}  // namespace

const Algorithm kAlgorithm = {.shard_memory = ShardMemory,
                              .shard_state = EstimateSavedShard,
                              .updates = Updates,
                              .start_shard = Start};

}  // namespace eligo::ppo
