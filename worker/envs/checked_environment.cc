#include "worker/envs/checked_environment.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/finite.h"
#include "core/base/status_macros.h"
#include "core/job/wording.h"
#include "google/protobuf/util/message_differencer.h"
#include "worker/envs/widths.h"

namespace eligo {

absl::StatusOr<std::unique_ptr<CheckedEnvironment>> CheckedEnvironment::Create(
    const EnvironmentFactory& make_environment, const v1::EnvSpec& spec, const v1::Task& task,
    EnvRange range) {
  range.masks = task.discrete().masked() ? Masks::kPresent : Masks::kNone;
  ELIGO_ASSIGN_OR_RETURN(auto environment, make_environment(spec, range));
  if (!google::protobuf::util::MessageDifferencer::Equals(environment->task(), task)) {
    return absl::FailedPreconditionError(
        absl::StrCat("the spaces of ", Quoted(NameOf(spec)), " changed since it was first made"));
  }
  return std::make_unique<CheckedEnvironment>(NameOf(spec), range, std::move(environment));
}

CheckedEnvironment::CheckedEnvironment(std::string name, const EnvRange& range,
                                       std::unique_ptr<Environment> environment)
    : name_(std::move(name)),
      range_(range),
      width_(Widths(environment->task()).observation),
      environment_(std::move(environment)),
      logbook_(environment_->task()) {}

absl::Status CheckedEnvironment::Start(const Observations& out, uint64_t clock) {
  clock_ = clock;
  ELIGO_RETURN_IF_ERROR(environment_->Start(out));
  return CheckObservations(out);
}

absl::Status CheckedEnvironment::Restore(std::string_view state, uint64_t clock,
                                         const Observations& out, std::span<uint8_t> abandoned) {
  clock_ = clock;
  ELIGO_RETURN_IF_ERROR(environment_->Restore(state, out, abandoned));
  return CheckObservations(out);
}

absl::Status CheckedEnvironment::Step(const Actions& actions, const Transitions& out) {
  ELIGO_RETURN_IF_ERROR(environment_->Step(actions, out));
  ++clock_;
  logbook_.NoteActions(actions.continuous);
  ELIGO_RETURN_IF_ERROR(CheckFinite<double>("the reward", out.rewards, 0));
  for (size_t env = 0; env < out.endings.size(); ++env) {
    if (!EndsEpisode(out.endings[env])) continue;
    logbook_.NoteEpisode(environment_->metrics(env));
    ELIGO_RETURN_IF_ERROR(CheckFinite<float>(
        "observation", out.last_observations.subspan(env * width_, width_), width_, env));
  }
  return CheckObservations(out.next);
}

absl::Status CheckedEnvironment::CheckObservations(const Observations& observations) const {
  ELIGO_RETURN_IF_ERROR(CheckFinite<float>("observation", observations.values, width_));
  std::span<const uint8_t> masks = observations.masks;
  for (size_t env = 0; !masks.empty(); ++env) {
    const auto& sizes = environment_->task().discrete().sizes();
    for (int choice = 0; choice < sizes.size(); ++choice) {
      if (std::ranges::count(masks.first(sizes[choice]), 0) == sizes[choice]) {
        return Fault(env, clock_,
                     absl::StrCat("the action mask allows no option of choice ", choice,
                                  ", though the episode has not ended"));
      }
      masks = masks.subspan(sizes[choice]);
    }
  }
  return absl::OkStatus();
}

template <typename T>
absl::Status CheckedEnvironment::CheckFinite(std::string_view what, std::span<const T> values,
                                             size_t width, size_t first_env) const {
  if (AllFinite(values)) return absl::OkStatus();
  const size_t i =
      std::ranges::find_if(values, [](T x) { return !std::isfinite(x); }) - values.begin();
  const std::string index = width == 0 ? "" : absl::StrCat("[", i % width, "]");
  return Fault(first_env + (width == 0 ? i : i / width), clock_,
               absl::StrCat(what, index, " is ", values[i]));
}

absl::Status CheckedEnvironment::Fault(size_t env, uint64_t step, std::string_view what) const {
  return absl::InvalidArgumentError(absl::StrCat("environment ", range_.first + env, " of ",
                                                 Quoted(name_), ", step ", step, ": ", what));
}

template absl::Status CheckedEnvironment::CheckFinite(std::string_view, std::span<const float>,
                                                      size_t, size_t) const;
template absl::Status CheckedEnvironment::CheckFinite(std::string_view, std::span<const double>,
                                                      size_t, size_t) const;

}  // namespace eligo
