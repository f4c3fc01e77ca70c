#include "worker/rollout/player.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "worker/envs/widths.h"
#include "worker/phase_clock.h"

namespace eligo {

template <typename Real>
absl::StatusOr<std::unique_ptr<Player<Real>>> Player<Real>::Create(const JobSetup& setup,
                                                                   const EnvRange& range,
                                                                   const NetworkConfig& config) {
  std::unique_ptr<Player> player(new Player(setup, range, config));
  ELIGO_ASSIGN_OR_RETURN(player->environment_, setup.MakeEnvironments(range));
  ELIGO_ASSIGN_OR_RETURN(player->network_, setup.backend.MakeNetwork<Real>(
                                               setup.graph, NetworkConfigOf(setup, config)));
  return player;
}

template <typename Real>
NetworkConfig Player<Real>::NetworkConfigOf(const JobSetup& setup, NetworkConfig config) {
  if (!setup.spec.has_actor_critic() && setup.graph.state_size == 0) config.steps = 1;
  return config;
}

template <typename Real>
Player<Real>::Player(const JobSetup& setup, const EnvRange& range, const NetworkConfig& config)
    : setup_(setup),
      range_(range),
      steps_(config.steps),
      width_(setup.graph.observation_size()),
      step_size_(range.count * width_),
      state_size_(setup.graph.state_size),
      keeps_activations_(NetworkConfigOf(setup, config).steps > 1),
      distribution_(Distribution<Real>::Create(setup.task, range, config.steps,
                                               ActionUnitsOf(setup.task, setup.spec.normalize()),
                                               /*squashed=*/setup.spec.has_sac())),
      observations_(setup, (steps_ + 1) * range.count),
      current_(ObservationRows::Packs(setup) ? step_size_ : 0),
      keeps_last_(setup.spec.has_sac()),
      last_observations_((keeps_last_ ? steps_ : 1) * step_size_),
      last_masks_(keeps_last_ ? steps_ * range.count * Widths(setup.task).mask : 0),
      step_masks_(range.count * Widths(setup.task).mask),
      masks_((steps_ + 1) * step_masks_),
      rewards_(steps_ * range.count),
      endings_(steps_ * range.count),
      inputs_(config.envs * width_),
      policy_(config.envs * setup.graph.policy_size()),
      bootstrap_(Buffer::Uninitialized((steps_ + 1) * step_size_ * sizeof(Real))),
      bootstrap_states_(
          Buffer::Uninitialized((steps_ + 1) * range.count * state_size_ * sizeof(Real))),
      states_(config.envs * state_size_),
      first_states_(states_.size()) {}

template <typename Real>
absl::Status Player<Real>::EnterStage(int stage) {
  environment_.reset();  // So that no more copies are open at once than the job has.
  ELIGO_ASSIGN_OR_RETURN(environment_, setup_.MakeEnvironments(range_, stage));
  std::ranges::fill(states_, 0);
  return absl::OkStatus();
}

template <typename Real>
absl::Status Player<Real>::SetWeights(const Weights& weights) {
  standardizer_ = {weights.normalizer.observations, setup_.spec.normalize().version(),
                   static_cast<size_t>(range_.count)};
  return network_->SetParameters(weights.parameters);
}

template <typename Real>
absl::Status Player<Real>::Play(const Exploration& exploration) {
  if (current_.empty()) std::ranges::copy(Before(steps_).values, Before(0).values.begin());
  std::ranges::copy(Before(steps_).masks, masks_.begin());
  first_states_ = states_;
  bootstraps_ = 0;
  for (int step = 0; std::cmp_less(step, steps_); ++step) {
    ELIGO_RETURN_IF_ERROR(Step({exploration, step, environment_->clock()}));
  }
  AddBootstrap(Before(steps_).values, 0, range_.count);
  return absl::OkStatus();
}

template <typename Real>
Observations Player<Real>::Before(size_t step) {
  return {.values = current_.empty() ? observations_.floats().subspan(step * step_size_, step_size_)
                                     : current_,
          .masks = std::span(masks_).subspan(step * step_masks_, step_masks_)};
}

template <typename Real>
absl::Status Player<Real>::Step(const Draw& draw) {
  const size_t envs = range_.count;
  if (!current_.empty()) observations_.Write(draw.step * envs, current_);
  Normalize(Before(draw.step).values, inputs_);
  ELIGO_RETURN_IF_ERROR(
      network_->Act(keeps_activations_ ? draw.step : 0, inputs_, states_, policy_));
  const size_t policy_size = setup_.graph.policy_size();
  const std::span<const Real> policy = std::span(policy_).first(envs * policy_size);
  ELIGO_RETURN_IF_ERROR(environment_->CheckFinite(kActorOutput, policy, policy_size));

  const size_t kept = keeps_last_ ? draw.step : 0;
  const Transitions out = {
      .rewards = std::span(rewards_).subspan(draw.step * envs, envs),
      .endings = std::span(endings_).subspan(draw.step * envs, envs),
      .last_observations = std::span(last_observations_).subspan(kept * step_size_, step_size_),
      .next = Before(draw.step + 1),
      .last_masks =
          std::span(last_masks_).subspan(kept * step_masks_, keeps_last_ ? step_masks_ : 0)};
  const Actions actions = distribution_->Choose(draw, policy, Before(draw.step).masks);
  PhaseClock::Enter(Phase::kEnvironment);
  ELIGO_RETURN_IF_ERROR(environment_->Step(actions, out));
  PhaseClock::Enter(Phase::kForward);
  for (size_t env = 0; env < envs; ++env) {
    if (out.endings[env] == Ending::kNone) continue;
    if (out.endings[env] == Ending::kTruncated) {
      AddBootstrap(out.last_observations, env, 1);
      if (!last_masks_.empty()) CompleteLastMask(draw.step * envs + env);
    }
    std::fill_n(states_.begin() + env * state_size_, state_size_, 0);
  }
  return absl::OkStatus();
}

template <typename Real>
void Player<Real>::CompleteLastMask(size_t sample) {
  size_t first = sample * (step_masks_ / range_.count);
  for (const int size : setup_.task.discrete().sizes()) {
    if (std::count(&last_masks_[first], &last_masks_[first] + size, 0) == size) {
      std::copy_n(&masks_[first], size, &last_masks_[first]);
    }
    first += size;
  }
}

template <typename Real>
auto Player<Real>::Successor(size_t sample) const -> Shown {
  const bool cut_off = endings_[sample] == Ending::kTruncated;
  const size_t row = cut_off ? sample : sample + range_.count;
  const size_t options = step_masks_ / range_.count;
  return {(cut_off ? last_observations_ : observations_.floats()).subspan(row * width_, width_),
          std::span(cut_off ? last_masks_ : masks_).subspan(row * options, options)};
}

template <typename Real>
void Player<Real>::AddBootstrap(std::span<const float> raw, size_t env, size_t count) {
  Normalize(raw.subspan(env * width_, count * width_),
            bootstrap_.Mutable<Real>().subspan(bootstraps_ * width_));
  std::copy_n(states_.begin() + env * state_size_, count * state_size_,
              bootstrap_states_.Mutable<Real>().begin() + bootstraps_ * state_size_);
  bootstraps_ += count;
}

template class Player<float>;
template class Player<double>;

}  // namespace eligo
