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
  return setup.config.envs * (setup.config.steps + 2.0) * per_sample + EstimateSavedShard(setup) +
         Imitator<Real>::EstimateMemory(setup);
}

template <typename Real>
absl::Status Collector<Real>::Open() {
  ELIGO_ASSIGN_OR_RETURN(player_, Player<Real>::Create(setup_, range_, setup_.config));
  if (setup_.imitates()) imitator_ = std::make_unique<Imitator<Real>>(setup_, range_);
  return absl::OkStatus();
}

template <typename Real>
absl::Status Collector<Real>::Start(const Buffer& saved, SectionReader read_sections) {
  if (saved.empty()) return player_->Start();
  ELIGO_RETURN_IF_ERROR(RestoreStage(saved));
  const auto read_all = [&](Sections& sections, std::span<const uint8_t> abandoned) {
    if (!setup_.stages.empty()) ELIGO_RETURN_IF_ERROR(sections.Take(kStageSection).status());
    if (imitator_) ELIGO_RETURN_IF_ERROR(imitator_->Restore(sections));
    return read_sections(sections, abandoned);
  };
  ELIGO_ASSIGN_OR_RETURN(
      abandoned_episodes_,
      RestoreShard(setup_, saved, player_->environment(), player_->current(), episodes_,
                   std::as_writable_bytes(player_->states()), read_all));
  return absl::OkStatus();
}

// A state that is damaged is left for RestoreShard to name.
template <typename Real>
absl::Status Collector<Real>::RestoreStage(const Buffer& saved) {
  if (setup_.stages.empty()) return absl::OkStatus();
  absl::StatusOr<ShardState> state = DecodeShardState(saved);
  const std::string_view bytes = state.ok() ? state->sections.Take(kStageSection).value_or("") : "";
  if (bytes.size() == sizeof(stage_)) stage_ = ValuesIn<int64_t>(bytes).front();
  return stage_ == 0 ? absl::OkStatus() : player_->EnterStage(stage_);
}

template <typename Real>
absl::StatusOr<Buffer> Collector<Real>::Save(std::vector<SectionWriter> sections,
                                             Spool* spool) const {
  if (!setup_.stages.empty()) {
    sections.push_back(SectionWriter::Copying(kStageSection, std::as_bytes(std::span(&stage_, 1))));
  }
  if (imitator_) imitator_->Save(sections);
  return SaveShard(setup_, player_->environment(), episodes_, std::as_bytes(player_->states()),
                   std::move(sections), spool);
}

template <typename Real>
absl::Status Collector<Real>::BeginStage(int stage) {
  const uint64_t clock = player_->clock();
  stage_ = stage;
  std::ranges::fill(episodes_, EpisodeProgress());
  ELIGO_RETURN_IF_ERROR(player_->EnterStage(stage));
  return player_->environment().Start(player_->current(), clock);
}

template <typename Real>
absl::Status Collector<Real>::Collect(const Snapshot& snapshot, const Exploration& exploration,
                                      RoundResult& result) {
  const Weights& weights = snapshot.weights;
  began_stage_ = snapshot.stage != stage_;
  if (began_stage_) ELIGO_RETURN_IF_ERROR(BeginStage(snapshot.stage));
  PhaseClock::Enter(Phase::kForward);
  ELIGO_RETURN_IF_ERROR(setup_.CheckWeights(weights));
  ELIGO_RETURN_IF_ERROR(player_->SetWeights(weights));
  ELIGO_RETURN_IF_ERROR(player_->Play(exploration));
  if (imitator_) ELIGO_RETURN_IF_ERROR(imitator_->Study(snapshot.steps, *player_, episodes_));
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
