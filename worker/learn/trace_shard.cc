#include "worker/learn/trace_shard.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/schedule.h"
#include "core/status_macros.h"
#include "core/vectorize.h"
#include "worker/backends/trace_layout.h"
#include "worker/learn/actor.h"
#include "worker/learn/kernels.h"
#include "worker/learn/shard_state.h"
#include "worker/phase_clock.h"

namespace eligo {
namespace {

template <typename Real>
class TraceShard final : public Shard {
 public:
  TraceShard(std::shared_ptr<const JobSetup> setup, int index)
      : setup_(std::move(setup)),
        rule_(setup_->spec.actor_critic()),
        envs_(setup_->config.envs),
        samples_(envs_ * setup_->config.steps),
        identity_(ShardIdentity::Of(*setup_, index)),
        episodes_(envs_),
        returns_(samples_),
        intensities_(samples_),
        values_(samples_),
        bootstrap_values_(samples_ + envs_),
        td_errors_(samples_),
        entropy_weights_(samples_) {
    // With the critic's weight in its seeds, one trace can hold the sum of both heads'.
    heads_[kActor].seeds.resize(samples_ * setup_->graph.policy_size());
    heads_[kCritic].seeds.resize(samples_, rule_.critic_weight());
    heads_[kActor].decay = rule_.gamma() * rule_.lambda_actor();
    heads_[kCritic].decay = rule_.gamma() * rule_.lambda_critic();
    for (HeadState& head : heads_) {
      head.gradient_weight.resize(samples_);
      head.carry_weight.resize(samples_);
    }
  }

  absl::Status Start(const Buffer& saved) {
    ELIGO_ASSIGN_OR_RETURN(actor_, Actor<Real>::Create(*setup_, identity_.range(), setup_->config));
    if (saved.empty()) return actor_->Start();
    ELIGO_ASSIGN_OR_RETURN(
        abandoned_episodes_,
        RestoreShard(identity_, saved, actor_->environment(), actor_->current(), episodes_,
                     [&](std::span<const std::byte> traces) {
                       return actor_->backend().RestoreTraces(ValuesIn<const Real>(traces));
                     }));
    return absl::OkStatus();
  }

  absl::StatusOr<Rollout> Run(const Snapshot& snapshot) override {
    const FlushSubnormals flush;
    PhaseClock::Enter(Phase::kForward);
    const auto scheduled = [&](const v1::Schedule& schedule) {
      return ScheduleValue(schedule, snapshot.steps, setup_->spec.stop().steps());
    };
    const Normalizer& normalizer = snapshot.weights.normalizer;
    ELIGO_RETURN_IF_ERROR(setup_->CheckWeights(snapshot.weights));
    ELIGO_RETURN_IF_ERROR(actor_->SetWeights(snapshot.weights));
    ELIGO_RETURN_IF_ERROR(actor_->Play(scheduled(rule_.temperature()), /*greedy=*/false));

    Rollout rollout;
    rollout.gradient = TensorList::Uninitialized(setup_->graph.gradient);
    FollowEpisodes(rollout.report);
    rollout.statistics = {
        .observations = Moments::Of(actor_->raw_observations(), normalizer.observations.width()),
        .returns = Moments::Of(std::span<const double>(returns_), normalizer.returns.width())};
    ELIGO_RETURN_IF_ERROR(ComputeTdErrors(normalizer.returns));
    PhaseClock::Enter(Phase::kBackward);
    ELIGO_RETURN_IF_ERROR(Learn(scheduled(rule_.entropy_weight()), rollout));
    if (snapshot.measure_traces) {
      ELIGO_ASSIGN_OR_RETURN(const double sum, actor_->backend().TraceSquareSum());
      rollout.report.set_trace_square_sum(sum);
    }
    PhaseClock::Enter(Phase::kAggregation);
    return rollout;
  }

  absl::StatusOr<Buffer> Save() const override {
    const std::string environment = actor_->environment().unchecked().Save();
    return EncodeShardState(
        identity_, {.clock = actor_->clock(), .episodes = episodes_, .environment = environment},
        [&](std::span<std::byte> traces) {
          return actor_->backend().SaveTraces(ValuesIn<Real>(traces));
        });
  }

  int abandoned_episodes() const override { return abandoned_episodes_; }

 private:
  struct HeadState {
    Real decay = 0;
    std::vector<Real> seeds;
    std::vector<Real> gradient_weight;
    std::vector<Real> carry_weight;
  };

  // Moves each episode's progress through the rollout, and reports those that ended.
  void FollowEpisodes(v1::RolloutReport& report) {
    const std::span<const double> rewards = actor_->rewards();
    const std::span<const Ending> endings = actor_->endings();
    size_t to_end = samples_ - std::ranges::count(endings, Ending::kNone);
    report.set_episode_count(to_end);
    const double gamma = rule_.gamma();
    const double intensity_decay = rule_.discount_actor() ? gamma : 1;
    for (size_t i = 0, step = 0; i < samples_; ++step) {
      for (size_t env = 0; env < envs_; ++env, ++i) {
        EpisodeProgress& episode = episodes_[env];
        intensities_[i] = episode.Add(rewards[i], gamma, intensity_decay);
        returns_[i] = episode.discounted_return;
        if (endings[i] == Ending::kNone) continue;
        if (to_end-- <= kReportedEpisodes) {
          v1::Episode& ended = *report.add_episodes();
          ended.set_step(step);
          ended.set_env(identity_.first_env + env);
          ended.set_total_reward(episode.total_reward);
          ended.set_length(episode.length);
        }
        episode = {};
      }
    }
  }

  absl::Status ComputeTdErrors(const Moments& returns) {
    const std::span<const Real> observations = actor_->bootstrap_observations();
    const std::span<Real> bootstrap =
        std::span(bootstrap_values_).first(observations.size() / setup_->graph.observation_size());
    ELIGO_RETURN_IF_ERROR(actor_->backend().Evaluate(values_, observations, bootstrap));

    const double scale = Normalizer::Scale(returns, 0);
    const double limit = Normalizer::Limit(returns);
    const double gamma = rule_.gamma();
    const std::span<const double> rewards = actor_->rewards();
    const std::span<const Ending> endings = actor_->endings();
    const std::span<const Real> current = bootstrap.last(envs_);
    const Real* cut_off = bootstrap.data();
    for (size_t i = 0; i < samples_; ++i) {
      double next = i + envs_ < samples_ ? values_[i + envs_] : current[i + envs_ - samples_];
      if (endings[i] != Ending::kNone) next = endings[i] == Ending::kTruncated ? *cut_off++ : 0;
      td_errors_[i] = std::clamp(rewards[i] * scale, -limit, limit) + gamma * next - values_[i];
    }
    if (AllFinite<Real>(td_errors_)) return absl::OkStatus();
    const size_t i = std::ranges::find_if(td_errors_, [](Real x) { return !std::isfinite(x); }) -
                     td_errors_.begin();
    return absl::InvalidArgumentError(
        absl::StrCat("environment ", identity_.first_env + i % envs_, ", step ",
                     actor_->clock() - setup_->config.steps + i / envs_ + 1, ": the TD error is ",
                     td_errors_[i], ", from the reward ", rewards[i], " and the critic's value ",
                     values_[i], "; lower the learning rate, or normalize the rewards"));
  }

  absl::Status Learn(Real entropy_weight, Rollout& rollout) {
    double td_error_sum = 0;
    for (size_t i = 0; i < samples_; ++i) {
      const Real error = td_errors_[i];
      td_error_sum += std::abs(error);
      entropy_weights_[i] = error == 0 ? 0 : std::copysign(entropy_weight, error);
    }
    rollout.report.set_td_error_sum(td_error_sum);
    rollout.report.set_entropy_sum(
        actor_->distribution().Seeds(intensities_, entropy_weights_, heads_[kActor].seeds));

    std::array<HeadTerms<Real>, kHeads> terms;
    for (const Head index : {kActor, kCritic}) {
      HeadState& head = heads_[index];
      ComputeTraceWeights<Real>(td_errors_, actor_->endings(), envs_, head.decay,
                                head.gradient_weight, head.carry_weight);
      terms[index] = {.seeds = head.seeds,
                      .gradient_weight = head.gradient_weight,
                      .carry_weight = head.carry_weight};
    }
    return actor_->backend().Learn(terms, rollout.gradient);
  }

  const std::shared_ptr<const JobSetup> setup_;
  const v1::ActorCriticSpec& rule_;
  const size_t envs_;
  const size_t samples_;  // In a rollout.
  const ShardIdentity identity_;
  std::unique_ptr<Actor<Real>> actor_;
  std::vector<EpisodeProgress> episodes_;
  int abandoned_episodes_ = 0;

  // Room for one rollout, each [steps, envs].
  std::vector<double> returns_;
  std::vector<Real> intensities_;
  std::vector<Real> values_;
  std::vector<Real> bootstrap_values_;
  std::vector<Real> td_errors_;
  std::vector<Real> entropy_weights_;
  std::array<HeadState, kHeads> heads_;
};

// A guess, since only the environment knows.
double EnvironmentBytes(const JobSetup& setup) { return 64 + 4.0 * setup.graph.observation_size(); }

}  // namespace

absl::StatusOr<std::unique_ptr<Shard>> StartTraceShard(std::shared_ptr<const JobSetup> setup,
                                                       int index, const Buffer& state) {
  return WithReal(setup->graph.parameters.type(),
                  [&]<typename Real>(Real) -> absl::StatusOr<std::unique_ptr<Shard>> {
                    auto shard = std::make_unique<TraceShard<Real>>(std::move(setup), index);
                    ELIGO_RETURN_IF_ERROR(shard->Start(state));
                    return shard;
                  });
}

double EstimateShardMemory(const JobSetup& setup) {
  const Graph& graph = setup.graph;
  const double real = SizeOf(graph.parameters.type());
  // Raw and normalised observations; the distribution's record and the seeds; the rest.
  const double per_sample = (4 + real) * graph.observation_size() +
                            (12 + 3 * real) * graph.policy_size() + 10 * real + 17;
  return setup.config.envs * ((setup.config.steps + 2.0) * per_sample + EnvironmentBytes(setup)) +
         graph.gradient.bytes() + setup.backend.EstimateMemory(graph, setup.config);
}

double EstimateShardState(const JobSetup& setup) {
  const double real = SizeOf(setup.graph.parameters.type());
  return setup.config.envs * (real * TraceLayout(setup.graph, setup.config).size +
                              sizeof(EpisodeProgress) + EnvironmentBytes(setup));
}

}  // namespace eligo
