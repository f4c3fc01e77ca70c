#include "worker/learn/actor.h"

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/job/wording.h"
#include "core/status_macros.h"
#include "google/protobuf/util/message_differencer.h"
#include "worker/learn/kernels.h"

namespace eligo {

template <typename Real>
absl::StatusOr<std::unique_ptr<Actor<Real>>> Actor<Real>::Create(const JobSetup& setup,
                                                                 const EnvRange& range,
                                                                 const BackendConfig& config) {
  std::unique_ptr<Actor> actor(new Actor(setup, range, config));
  ELIGO_ASSIGN_OR_RETURN(actor->environment_, setup.make_environment(setup.spec.env(), range));
  if (!google::protobuf::util::MessageDifferencer::Equals(actor->environment_->task(),
                                                          setup.task)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "the spaces of ", Quoted(NameOf(setup.spec.env())), " changed since it was first made"));
  }
  ELIGO_ASSIGN_OR_RETURN(actor->backend_, setup.backend.Make<Real>(setup.graph, config));
  return actor;
}

template <typename Real>
Actor<Real>::Actor(const JobSetup& setup, const EnvRange& range, const BackendConfig& config)
    : setup_(setup),
      range_(range),
      steps_(config.steps),
      width_(setup.graph.observation_size()),
      step_size_(range.count * width_),
      distribution_(Distribution<Real>::Create(setup.task, range, config.steps)),
      observations_((steps_ + 1) * step_size_),
      last_observations_(step_size_),
      masks_(setup.task.discrete().masked() ? range.count * setup.graph.policy_size() : 0),
      rewards_(steps_ * range.count),
      endings_(steps_ * range.count),
      inputs_(config.envs * width_),
      policy_(config.envs * setup.graph.policy_size()),
      bootstrap_(Buffer::Uninitialized(observations_.size() * sizeof(Real))) {
  if (setup.spec.normalize().observations()) {
    constexpr size_t kValues = 256;
    mean_.resize(width_ * std::clamp<size_t>(kValues / width_, 1, range.count));
    scale_.resize(mean_.size());
  }
}

template <typename Real>
absl::Status Actor<Real>::Start() {
  ELIGO_RETURN_IF_ERROR(environment_->Start(Before(steps_)));
  return CheckObservations(Before(steps_));
}

template <typename Real>
absl::Status Actor<Real>::Restore(std::string_view state, uint64_t clock,
                                  std::span<uint8_t> abandoned) {
  clock_ = clock;
  ELIGO_RETURN_IF_ERROR(environment_->Restore(state, Before(steps_), abandoned));
  return CheckObservations(Before(steps_));
}

template <typename Real>
absl::Status Actor<Real>::SetWeights(const Weights& weights) {
  if (!mean_.empty()) {
    const Moments& moments = weights.normalizer.observations;
    std::ranges::copy(moments.mean(), mean_.begin());
    std::ranges::transform(moments.variance(), scale_.begin(), [](double variance) {
      return 1 / std::sqrt(variance + Normalizer::kEpsilon);
    });
    for (size_t i = width_; i < mean_.size(); ++i) {
      mean_[i] = mean_[i - width_];
      scale_[i] = scale_[i - width_];
    }
  }
  return backend_->SetParameters(weights.parameters);
}

template <typename Real>
absl::Status Actor<Real>::Play(double temperature, bool greedy) {
  std::ranges::copy(Before(steps_).values, observations_.begin());
  bootstrap_size_ = 0;
  for (int step = 0; std::cmp_less(step, steps_); ++step) {
    ELIGO_RETURN_IF_ERROR(
        Step({.step = step, .clock = clock_, .temperature = temperature, .greedy = greedy}));
  }
  AddBootstrap(Before(steps_).values);
  return absl::OkStatus();
}

template <typename Real>
Observations Actor<Real>::Before(size_t step) {
  return {.values = std::span(observations_).subspan(step * step_size_, step_size_),
          .masks = masks_};
}

template <typename Real>
absl::Status Actor<Real>::Step(const Draw& draw) {
  const size_t envs = range_.count;
  Normalize(Before(draw.step).values, inputs_);
  ELIGO_RETURN_IF_ERROR(backend_->Act(draw.step, inputs_, policy_));
  const size_t policy_size = setup_.graph.policy_size();
  const std::span<const Real> policy = std::span(policy_).first(envs * policy_size);
  ELIGO_RETURN_IF_ERROR(CheckFinite("the actor's output", policy, policy_size));

  const Transitions out = {.rewards = std::span(rewards_).subspan(draw.step * envs, envs),
                           .endings = std::span(endings_).subspan(draw.step * envs, envs),
                           .last_observations = last_observations_,
                           .next = Before(draw.step + 1)};
  ELIGO_RETURN_IF_ERROR(environment_->Step(distribution_->Choose(draw, policy, masks_), out));
  ++clock_;
  ELIGO_RETURN_IF_ERROR(CheckFinite<double>("the reward", out.rewards, 0));
  ELIGO_RETURN_IF_ERROR(KeepLastObservations(out.endings));
  return CheckObservations(out.next);
}

template <typename Real>
absl::Status Actor<Real>::CheckObservations(const Observations& observations) const {
  ELIGO_RETURN_IF_ERROR(CheckFinite<float>("observation", observations.values, width_));
  const auto& sizes = setup_.task.discrete().sizes();
  std::span<const uint8_t> masks = observations.masks;
  for (size_t env = 0; !masks.empty(); ++env) {
    for (int choice = 0; choice < sizes.size(); ++choice) {
      if (std::ranges::count(masks.first(sizes[choice]), 0) == sizes[choice]) {
        return Fault(env, absl::StrCat("the action mask allows no option of choice ", choice,
                                       ", though the episode has not ended"));
      }
      masks = masks.subspan(sizes[choice]);
    }
  }
  return absl::OkStatus();
}

template <typename Real>
absl::Status Actor<Real>::KeepLastObservations(std::span<const Ending> endings) {
  for (size_t env = 0; env < endings.size(); ++env) {
    if (endings[env] == Ending::kNone) continue;
    const std::span<const float> last = std::span(last_observations_).subspan(env * width_, width_);
    ELIGO_RETURN_IF_ERROR(CheckFinite("observation", last, width_, env));
    if (endings[env] == Ending::kTruncated) AddBootstrap(last);
  }
  return absl::OkStatus();
}

template <typename Real>
void Actor<Real>::Normalize(std::span<const float> raw, std::span<Real> normalized) const {
  if (mean_.empty()) {
    std::ranges::copy(raw, normalized.begin());
  } else {
    Standardize(raw, mean_, scale_, Normalizer::kClip, normalized);
  }
}

template <typename Real>
void Actor<Real>::AddBootstrap(std::span<const float> raw) {
  Normalize(raw, bootstrap_.Mutable<Real>().subspan(bootstrap_size_));
  bootstrap_size_ += raw.size();
}

template <typename Real>
template <typename T>
absl::Status Actor<Real>::CheckFinite(std::string_view what, std::span<const T> values,
                                      size_t width, size_t first_env) const {
  if (AllFinite(values)) return absl::OkStatus();
  const size_t i =
      std::ranges::find_if(values, [](T x) { return !std::isfinite(x); }) - values.begin();
  const std::string index = width == 0 ? "" : absl::StrCat("[", i % width, "]");
  return Fault(first_env + (width == 0 ? i : i / width),
               absl::StrCat(what, index, " is ", values[i]));
}

template <typename Real>
absl::Status Actor<Real>::Fault(size_t env, std::string_view what) const {
  return absl::InvalidArgumentError(absl::StrCat("environment ", range_.first + env, " of ",
                                                 Quoted(NameOf(setup_.spec.env())), ", step ",
                                                 clock_, ": ", what));
}

template class Actor<float>;
template class Actor<double>;

}  // namespace eligo
