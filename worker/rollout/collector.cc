#include "worker/rollout/collector.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "core/base/finite.h"
#include "core/base/status_macros.h"
#include "worker/phase_clock.h"
#include "worker/rollout/observation_statistics.h"

namespace eligo {

template <typename Real>
Collector<Real>::Collector(const JobSetup& setup, int shard, double gamma, double intensity_decay)
    : setup_(setup),
      range_(RangeOf(setup, shard)),
      envs_(range_.count),
      samples_(envs_ * setup.config.steps),
      gamma_(gamma),
      intensity_decay_(intensity_decay),
      episodes_(envs_),
      returns_(samples_),
      intensities_(samples_) {}

template <typename Real>
double Collector<Real>::EstimateMemory(const JobSetup& setup) {
  // Raw observations, and those to bootstrap from, which are few for images; states; the
  // distribution's record; the rest.
  const double bootstraps = ObservationRows::Packs(setup) ? 1 : sizeof(Real);
  const double per_sample =
      ObservationRows::BytesPerRow(setup) + bootstraps * setup.graph.observation_size() +
      1.0 * sizeof(Real) * setup.graph.state_size +
      (17.0 + 2 * sizeof(Real)) * setup.graph.policy_size() + sizeof(Real) + 17;
  return setup.config.envs * (setup.config.steps + 2.0) * per_sample + EstimateSavedShard(setup);
}

template <typename Real>
absl::Status Collector<Real>::Open() {
  ELIGO_ASSIGN_OR_RETURN(player_, Player<Real>::Create(setup_, range_, setup_.config));
  return absl::OkStatus();
}

template <typename Real>
absl::Status Collector<Real>::Start(const Buffer& saved, SectionReader read_sections) {
  if (saved.empty()) return player_->Start();
  ELIGO_ASSIGN_OR_RETURN(
      abandoned_episodes_,
      RestoreShard(setup_, saved, player_->environment(), player_->current(), episodes_,
                   std::as_writable_bytes(player_->states()), read_sections));
  return absl::OkStatus();
}

template <typename Real>
absl::Status Collector<Real>::Collect(const Weights& weights, const Exploration& exploration,
                                      RoundResult& result) {
  PhaseClock::Enter(Phase::kForward);
  ELIGO_RETURN_IF_ERROR(setup_.CheckWeights(weights));
  ELIGO_RETURN_IF_ERROR(player_->SetWeights(weights));
  ELIGO_RETURN_IF_ERROR(player_->Play(exploration));
  FollowEpisodes(result.report);
  player_->environment().logbook().Report(result.report);
  const Normalizer& normalizer = weights.normalizer;
  const int version = setup_.spec.normalize().version();
  auto& [observations, returns] = result.statistics;
  observations = MeasureObservations(setup_, player_->observations(), player_->endings(),
                                     normalizer.observations);
  const int64_t columns = normalizer.returns.width();
  returns = Measure(std::span<const double>(returns_), std::min<int64_t>(columns, 1));
  if (columns == 1) reward_scaling_ = ScaleRewards(normalizer.returns[0], returns[0], version);
  if (columns == 2) {
    for (const double value : returns_) largest_value_ = std::max(largest_value_, std::abs(value));
    returns = Moments::FromParts(returns.count(), std::array{returns[0].mean, largest_value_},
                                 std::array{returns[0].variance, 0.0});
  }
  return absl::OkStatus();
}

template <typename Real>
void Collector<Real>::FollowEpisodes(v1::RolloutReport& report) {
  const std::span<const double> rewards = player_->rewards();
  const std::span<const Ending> endings = player_->endings();
  has_idle_steps_ = std::ranges::count(endings, Ending::kIdle) > 0;
  size_t to_end = std::ranges::count_if(endings, EndsEpisode);
  report.set_episode_count(to_end);
  largest_value_ = 0;
  for (size_t i = 0, step = 0; i < samples_; ++step) {
    for (size_t env = 0; env < envs_; ++env, ++i) {
      EpisodeProgress& episode = episodes_[env];
      intensities_[i] = episode.Add(rewards[i], gamma_, intensity_decay_);
      returns_[i] = episode.discounted_return;
      if (endings[i] == Ending::kNone) continue;
      if (endings[i] == Ending::kTruncated && setup_.spec.has_sac()) {
        // The critic's value goes on past the cut. This allows twice the rewards so far for that.
        const double rest = std::pow(gamma_, episode.length);
        largest_value_ = std::max(largest_value_, std::abs(returns_[i]) * (1 + rest) / (1 - rest));
      }
      if (EndsEpisode(endings[i]) && to_end-- <= kReportedEpisodes) {
        v1::Episode& ended = *report.add_episodes();
        ended.set_step(step);
        ended.set_env(range_.first + env);
        ended.set_total_reward(episode.total_reward);
        ended.set_length(episode.length);
      }
      episode = {};
    }
  }
  for (const EpisodeProgress& episode : episodes_) {
    report.set_running_steps(report.running_steps() + episode.length);
  }
}

template <typename Real>
absl::Status Collector<Real>::ComputeTdErrors(std::span<const Real> values,
                                              std::span<const Real> bootstrap_values,
                                              std::span<Real> td_errors) const {
  const std::span<const double> rewards = player_->rewards();
  const std::span<const Ending> endings = player_->endings();
  const std::span<const Real> current = bootstrap_values.last(envs_);
  const Real* cut_off = bootstrap_values.data();
  for (size_t i = 0; i < samples_; ++i) {
    const double next = endings[i] == Ending::kTruncated ? *cut_off++
                        : i + envs_ < samples_           ? values[i + envs_]
                                                         : current[i + envs_ - samples_];
    td_errors[i] = TdError(rewards[i], reward_scaling_, gamma_, next, endings[i], values[i]);
  }
  if (AllFinite(td_errors)) return absl::OkStatus();
  const size_t i =
      std::ranges::find_if(td_errors, [](Real x) { return !std::isfinite(x); }) - td_errors.begin();
  return TdErrorFault(range_.first + i % envs_,
                      player_->clock() - setup_.config.steps + i / envs_ + 1, td_errors[i],
                      rewards[i], values[i]);
}

absl::Status TdErrorFault(uint64_t env, uint64_t step, double td_error, double reward,
                          double value) {
  return absl::InvalidArgumentError(
      absl::StrCat("environment ", env, ", step ", step, ": the TD error is ", td_error,
                   ", from the reward ", reward, " and the critic's value ", value,
                   "; lower optimizer.learning_rate, or normalize the rewards"));
}

template class Collector<float>;
template class Collector<double>;

}  // namespace eligo
