#include "worker/algorithms/ppo/game_shard.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "core/job/actions.h"
#include "worker/algorithms/ppo/figures.h"
#include "worker/algorithms/ppo/rule.h"
#include "worker/algorithms/ppo/shuffle.h"
#include "worker/algorithms/ppo/surrogate.h"
#include "worker/games/decisions.h"
#include "worker/phase_clock.h"
#include "worker/rollout/collector.h"
#include "worker/rollout/standardizer.h"

namespace eligo::ppo {
namespace {

// A role's usual share of a minibatch. One that is larger takes several passes.
int BatchOf(const Game& game, const Game::Role& role) {
  const NetworkConfig& config = game.table.config;
  const double minibatch =
      std::ceil(1.0 * config.envs * config.steps / game.table.spec.ppo().minibatches());
  const double share = minibatch * role.seats.size() / game.seats.size();
  return static_cast<int>(std::min({minibatch, std::ceil(1.1 * share), 0x1p20}));
}

// One role's part of a rollout, and of its updates.
template <typename Real>
class RoleLearner {
 public:
  RoleLearner(const Game& game, int role)
      : setup_(game.roles[role].setup),
        batch_(BatchOf(game, game.roles[role])),
        width_(setup_.graph.observation_size()),
        surrogate_(setup_.task, ActionUnitsOf(setup_.task, setup_.spec.normalize()),
                   setup_.graph.policy_size(), batch_),
        rows_(batch_),
        batch_inputs_(batch_ * width_),
        policy_(batch_ * setup_.graph.policy_size()),
        batch_values_(batch_),
        actor_gradient_(policy_.size()),
        critic_gradient_(batch_) {}

  absl::Status Open() {
    const NetworkConfig config = {.envs = static_cast<int>(batch_), .device = setup_.config.device};
    ELIGO_ASSIGN_OR_RETURN(network_, setup_.backend.MakeNetwork<Real>(setup_.graph, config));
    return absl::OkStatus();
  }

  // Takes those places of the rollout.
  void Take(std::vector<int64_t> places, std::span<const v1::Decision> decisions,
            std::span<const int64_t> successors, const Moments& observations) {
    const Standardizer standardizer(observations, setup_.spec.normalize().version());
    const auto add = [&](std::span<const float> raw) {
      inputs_.resize(inputs_.size() + width_);
      standardizer.Apply(raw, std::span(inputs_).last(width_));
    };
    const auto append = [](auto& list, const auto& more) {
      list.insert(list.end(), more.begin(), more.end());
    };
    places_ = std::move(places);
    inputs_.clear();
    masks_.clear();
    loose_ends_.clear();
    actions_ = {};
    for (const int64_t place : places_) {
      const v1::Decision& decision = decisions[place];
      add(decision.observation());
      append(masks_, decision.mask());
      append(actions_.discrete, decision.choices());
      append(actions_.continuous, decision.amounts());
      actions_.log_probabilities.push_back(decision.log_probability());
    }
    for (const int64_t place : places_) {
      if (successors[place] != kNone || decisions[place].next_observation().empty()) continue;
      add(decisions[place].next_observation());
      loose_ends_.push_back(place);
    }
  }

  // Its tensors lie at that offset in the job's.
  absl::Status SetParameters(const TensorList& all, int64_t offset) {
    TensorList own = TensorList::Uninitialized(setup_.graph.parameters);
    std::copy_n(&all.buffer().As<Real>()[offset], setup_.graph.parameters.total_size(),
                own.MutableValues<Real>().begin());
    return network_->SetParameters(own);
  }

  // Writes its places of both lists. The second gets only those that have no successor.
  absl::Status FindValues(std::span<double> values, std::span<double> next_values) {
    std::vector<Real> found(inputs_.size() / width_);
    ELIGO_RETURN_IF_ERROR(network_->Values(inputs_, {}, found));
    auto next = found.begin();
    for (const int64_t place : places_) values[place] = *next++;
    for (const int64_t place : loose_ends_) next_values[place] = *next++;
    return absl::OkStatus();
  }

  void SetAdvantages(std::span<const double> advantages, std::span<const double> values) {
    advantages_.clear();
    targets_.clear();
    for (const int64_t place : places_) {
      advantages_.push_back(advantages[place]);
      targets_.push_back(values[place] + advantages[place]);
    }
    if (!setup_.spec.ppo().normalize_advantages() || places_.size() < 2) return;
    const Spread spread = Moments::Of(std::span<const Real>(advantages_), 1)[0];
    for (Real& each : advantages_)
      each = NormalizedAdvantage(each, spread.mean, std::sqrt(spread.variance));
  }

  void Shuffle(RandomStream& random) {
    order_.resize(places_.size());
    ShuffleAnew(random, std::span(order_));
  }

  absl::StatusOr<TensorList> Learn(int minibatch, int64_t steps, double more_entropy,
                                   Figures& figures) {
    const v1::PpoSpec& spec = setup_.spec.ppo();
    const typename Surrogate<Real>::Rollout rollout = {
        .actions = actions_,
        .masks = masks_,
        .advantages = advantages_,
        .clip = setup_.Scheduled(spec.clip(), steps),
        .entropy_weight = setup_.Scheduled(spec.entropy_weight(), steps) + more_entropy,
        .noise_weight = setup_.Scheduled(spec.noise_weight(), steps),
        .bound_weight = spec.bound_weight()};
    const Minibatch part(std::ssize(order_), spec.minibatches(), minibatch);
    if (part.size == 0) return TensorList::Zeros(setup_.graph.gradient);
    TensorList sum;
    for (int64_t first = 0; first < part.size; first += batch_) {
      const size_t count = std::min<size_t>(batch_, part.size - first);
      ELIGO_ASSIGN_OR_RETURN(
          TensorList gradient,
          Pass(rollout, std::span(order_).subspan(part.first + first, count), figures));
      if (first > 0) ELIGO_RETURN_IF_ERROR(gradient.Add(sum));
      sum = std::move(gradient);
    }
    return sum;
  }

 private:
  // A pass with too few samples repeats its last, as rows that count for nothing.
  absl::StatusOr<TensorList> Pass(const Surrogate<Real>::Rollout& rollout,
                                  std::span<const int64_t> samples, Figures& figures) {
    for (size_t row = 0; row < batch_; ++row) {
      const int64_t sample = samples[std::min(row, samples.size() - 1)];
      rows_[row] = row < samples.size() ? sample : kNone;
      std::copy_n(&inputs_[sample * width_], width_, &batch_inputs_[row * width_]);
    }
    PhaseClock::Enter(Phase::kForward);
    ELIGO_RETURN_IF_ERROR(network_->Unroll(batch_inputs_, {}, policy_, {}));
    ELIGO_RETURN_IF_ERROR(network_->BatchValues(batch_values_));
    PhaseClock::Enter(Phase::kBackward);
    const auto sums = surrogate_.Differentiate(rollout, rows_, policy_, actor_gradient_);
    for (size_t row = 0; row < batch_; ++row) {
      critic_gradient_[row] = rows_[row] == kNone
                                  ? 0
                                  : CriticSlope(batch_values_[row], targets_[rows_[row]],
                                                setup_.spec.ppo().critic_weight());
    }
    figures[kDivergenceFigure].Add({sums.divergence, 1.0 * samples.size()});
    figures[kClippedRatiosFigure].Add({sums.clipped, 1.0 * samples.size()});
    TensorList gradient = TensorList::Uninitialized(setup_.graph.gradient);
    ELIGO_RETURN_IF_ERROR(network_->Backward({actor_gradient_, critic_gradient_}, gradient));
    return gradient;
  }

  const JobSetup& setup_;
  const size_t batch_;
  const size_t width_;
  std::unique_ptr<Network<Real>> network_;
  Surrogate<Real> surrogate_;

  // Of its samples. The inputs go on with the next observations of the loose ends.
  std::vector<int64_t> places_;
  std::vector<int64_t> loose_ends_;
  std::vector<Real> inputs_;
  std::vector<uint8_t> masks_;
  DrawnActions actions_;
  std::vector<Real> advantages_;
  std::vector<Real> targets_;
  std::vector<int64_t> order_;

  // Of one pass.
  std::vector<int64_t> rows_;
  std::vector<Real> batch_inputs_;
  std::vector<Real> policy_;
  std::vector<Real> batch_values_;
  std::vector<Real> actor_gradient_;
  std::vector<Real> critic_gradient_;
};

template <typename Real>
class GameShard final : public Shard {
 public:
  GameShard(std::shared_ptr<const Game> game, int index)
      : game_(std::move(game)), spec_(game_->table.spec), collector_(*game_, index) {}

  absl::Status Start(const Buffer& saved) {
    for (int role = 0; role < std::ssize(game_->roles); ++role) {
      ELIGO_RETURN_IF_ERROR(roles_.emplace_back(*game_, role).Open());
    }
    return collector_.Start(saved);
  }

  absl::StatusOr<RoundResult> Run(const Snapshot& snapshot) override {
    const FlushSubnormals flush;
    const UpdateIndex update = snapshot.update;
    const JobSetup& table = game_->table;
    PhaseClock::Enter(Phase::kForward);
    RoundResult result;
    if (update.collects()) ELIGO_RETURN_IF_ERROR(Collect(snapshot, result));
    if (successors_.empty() || update.minibatch < 0 ||
        update.minibatch >= spec_.ppo().minibatches()) {
      return absl::AbortedError("the shard has no such minibatch");
    }
    for (int64_t offset = 0, i = 0; RoleLearner<Real>&role : roles_) {
      ELIGO_RETURN_IF_ERROR(role.SetParameters(snapshot.weights.parameters, offset));
      offset += game_->roles[i++].setup.graph.parameters.total_size();
    }
    if (update.minibatch == 0) {
      const auto recomputes = [](const Game::Role& role) {
        return role.setup.spec.ppo().recompute_advantages();
      };
      if (update.collects() || std::ranges::all_of(game_->roles, recomputes)) {
        ELIGO_RETURN_IF_ERROR(Estimate(update.collects() ? &result.report : nullptr));
      }
      const int64_t rollout = snapshot.steps / (std::ssize(successors_) * spec_.rollout().shards());
      RandomStream random =
          ShuffleStream(collector_.range(), rollout, spec_.ppo().epochs(), update.epoch);
      for (RoleLearner<Real>& role : roles_) role.Shuffle(random);
    }
    const double more_entropy =
        game_->rivals ? table.Scheduled(spec_.agents().entropy_weight(), snapshot.steps) : 0;
    std::vector<TensorList> gradients;
    Figures figures;
    for (RoleLearner<Real>& role : roles_) {
      ELIGO_ASSIGN_OR_RETURN(gradients.emplace_back(),
                             role.Learn(update.minibatch, snapshot.steps, more_entropy, figures));
    }
    for (const auto& [name, average] : figures) ReportFigure(name, average, result.report);
    result.gradient = Game::Join(table.graph.gradient, gradients);
    PhaseClock::Enter(Phase::kAggregation);
    return result;
  }

  absl::StatusOr<Buffer> Save(Spool* spool) const override { return collector_.Save(spool); }
  int abandoned_episodes() const override { return collector_.abandoned_episodes(); }

 private:
  absl::Status Collect(const Snapshot& snapshot, RoundResult& result) {
    ELIGO_ASSIGN_OR_RETURN(const std::vector<Weights> weights, game_->Split(snapshot.weights));
    ELIGO_RETURN_IF_ERROR(collector_.Collect(snapshot, weights, result));
    const std::vector<v1::Decision>& decisions = collector_.decisions();
    successors_ = collector_.Successors();
    std::vector<std::vector<int64_t>> places(roles_.size());
    for (int64_t i = 0; i < std::ssize(decisions); ++i)
      places[game_->seats[decisions[i].seat()].role].push_back(i);
    for (size_t role = 0; role < roles_.size(); ++role) {
      roles_[role].Take(std::move(places[role]), decisions, successors_,
                        weights[role].normalizer.observations);
    }
    if (const Moments& returns = snapshot.weights.normalizer.returns; returns.width() > 0) {
      reward_scaling_ =
          ScaleRewards(returns[0], result.statistics.returns[0], spec_.normalize().version());
    }
    return absl::OkStatus();
  }

  // Each agent's advantages follow its own decisions. With a report, it also says how good the
  // critic is.
  absl::Status Estimate(v1::RolloutReport* report) {
    const std::vector<v1::Decision>& decisions = collector_.decisions();
    const size_t samples = decisions.size();
    std::vector<double> values(samples);
    std::vector<double> next_values(samples);
    for (RoleLearner<Real>& role : roles_)
      ELIGO_RETURN_IF_ERROR(role.FindValues(values, next_values));

    const double gamma = game_->gamma;
    std::vector<double> advantages(samples);
    std::vector<double> targets(samples);
    double td_error_sum = 0;
    for (size_t i = samples; i-- > 0;) {
      const v1::Decision& decision = decisions[i];
      const auto ending = static_cast<Ending>(decision.ending());
      const int64_t next = successors_[i];
      const double error =
          TdError(decision.reward(), reward_scaling_, gamma,
                  next == kNone ? next_values[i] : values[next], ending, values[i]);
      if (!std::isfinite(error)) {
        return TdErrorFault(collector_.range().first + decision.env(), collector_.clock(), error,
                            decision.reward(), values[i]);
      }
      td_error_sum += std::abs(error);
      advantages[i] = Advantage(error, ending, gamma * spec_.ppo().gae_lambda(),
                                next == kNone ? 0 : advantages[next]);
      targets[i] = values[i] + advantages[i];
    }
    for (RoleLearner<Real>& role : roles_) role.SetAdvantages(advantages, values);
    if (report == nullptr) return absl::OkStatus();
    const double variance = Moments::Of(targets, 1).variance()[0];
    ReportFigure(kTdErrorFigure, {td_error_sum, 1.0 * samples}, *report);
    ReportFigure(kExplainedVarianceFigure,
                 {variance - Moments::Of(advantages, 1).variance()[0], variance}, *report);
    return absl::OkStatus();
  }

  const std::shared_ptr<const Game> game_;
  const v1::JobSpec& spec_;
  DecisionCollector collector_;
  std::vector<RoleLearner<Real>> roles_;
  std::vector<int64_t> successors_;  // Empty before the first rollout.
  RewardScaling reward_scaling_;
};

}  // namespace

double GameShardMemory(const Game& game) {
  const NetworkConfig& config = game.table.config;
  double bytes =
      DecisionCollector::EstimateMemory(game) + 3.0 * game.table.graph.parameters.bytes();
  double widest = 0;
  for (const Game::Role& role : game.roles) {
    bytes += role.setup.backend.EstimateMemory(role.setup.graph, {.envs = BatchOf(game, role)});
    widest = std::max<double>(widest,
                              role.setup.graph.observation_size() + role.setup.graph.policy_size());
  }
  return bytes + (2 * widest * SizeOf(game.table.graph.parameters.type()) + 80) * config.envs *
                     config.steps;
}

absl::StatusOr<std::unique_ptr<Shard>> StartGameShard(std::shared_ptr<const Game> game, int index,
                                                      const Buffer& state) {
  return WithReal(game->table.graph.parameters.type(),
                  [&]<typename Real>(Real) -> absl::StatusOr<std::unique_ptr<Shard>> {
                    auto shard = std::make_unique<GameShard<Real>>(std::move(game), index);
                    ELIGO_RETURN_IF_ERROR(shard->Start(state));
                    return shard;
                  });
}

}  // namespace eligo::ppo
