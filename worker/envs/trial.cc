#include "worker/envs/trial.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/envs/random_play.h"

namespace eligo {
namespace {

constexpr size_t kTrialSteps = 200;
constexpr auto kTrialTime = std::chrono::seconds(1);

constexpr char kDoesNotRepeat[] =
    "the environment gives other episodes for the same seeds and actions";

absl::StatusOr<RandomPlay> TrialCopies(const v1::JobSpec& spec, int count,
                                       const EnvironmentFactory& make_environment) {
  const EnvRange range = {.seed = spec.seed(), .count = count};
  ELIGO_ASSIGN_OR_RETURN(auto environment, make_environment(spec.env(), range));
  return RandomPlay(
      std::make_unique<CheckedEnvironment>(NameOf(spec.env()), range, std::move(environment)));
}

// Plays the first copy again, beside a second if shards have several that are meant to be apart.
absl::Status Repeat(const v1::JobSpec& spec, const EnvironmentFactory& make_environment,
                    v1::Trial& trial) {
  const int most = StepsInLockstep(spec.env()) ? 1 : std::min(2, spec.rollout().envs_per_shard());
  for (int count = most; count > 0; --count) {
    ELIGO_ASSIGN_OR_RETURN(RandomPlay again, TrialCopies(spec, count, make_environment));
    ELIGO_RETURN_IF_ERROR(again.Start(trial.step_hashes_size()));
    if (!std::ranges::equal(again.record.front(), trial.step_hashes())) continue;
    if (count < most) trial.add_warnings(kSharedStateWarning);
    return absl::OkStatus();
  }
  trial.set_inexact_reason(kDoesNotRepeat);
  trial.add_warnings(absl::StrCat(
      kDoesNotRepeat, ", so no two runs are the same; draw random numbers from self.np_random"));
  return absl::OkStatus();
}

}  // namespace

EnvironmentFactory KeptApart(const EnvironmentFactory& make_environment) {
  return [make_environment](const v1::EnvSpec& env, EnvRange range) {
    range.apart = true;
    return make_environment(env, range);
  };
}

absl::StatusOr<TriedEnvironment> SurveyEnvironment(const v1::EnvSpec& env, uint64_t seed,
                                                   const EnvironmentFactory& make_environment) {
  ELIGO_ASSIGN_OR_RETURN(const auto copy, make_environment(env, {.seed = seed}));
  return TriedEnvironment{copy->task(), copy->Survey()};
}

absl::StatusOr<TriedEnvironment> TryEnvironment(const v1::JobSpec& spec,
                                                const EnvironmentFactory& make_environment) {
  if (spec.env().has_builtin()) return SurveyEnvironment(spec.env(), spec.seed(), make_environment);
  ELIGO_ASSIGN_OR_RETURN(RandomPlay first, TrialCopies(spec, 1, make_environment));
  TriedEnvironment tried = {first.environment->unchecked().task(),
                            first.environment->unchecked().Survey()};
  v1::Trial& trial = tried.trial;
  absl::Status played = first.Start(kTrialSteps, kTrialTime);
  first.environment.reset();
  trial.mutable_step_hashes()->Assign(first.record.front().begin(), first.record.front().end());
  if (played.ok()) played = Repeat(spec, KeptApart(make_environment), trial);
  if (!played.ok()) {
    const std::string_view gist = played.message().substr(0, played.message().find('\n'));
    trial.set_inexact_reason(absl::StrCat("the environment failed its trial: ", gist));
  } else if (spec.execution().reproducible() && !trial.inexact_reason().empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("execution.reproducible cannot hold: ", trial.inexact_reason()));
  }
  return tried;
}

}  // namespace eligo
