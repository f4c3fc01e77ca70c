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
  absl::StatusOr<std::unique_ptr<Environment>> made = make_environment(spec.env(), range);
  if (spec.env().has_vector() && absl::IsInvalidArgument(made.status())) {
    return Annotate(made.status(), absl::StrCat("with a rollout.envs_per_shard of ", count));
  }
  ELIGO_RETURN_IF_ERROR(made.status());
  return RandomPlay(
      std::make_unique<CheckedEnvironment>(NameOf(spec.env()), range, *std::move(made)));
}

// Plays the first copy again, beside a second if shards have several that are meant to be apart.
absl::Status Repeat(const v1::JobSpec& spec, const EnvironmentFactory& make_environment,
                    v1::Trial& trial) {
  const int most = CopiesToTry(spec, 2);
  for (int count = most; count >= CopiesToTry(spec, 1); --count) {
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

int CopiesToTry(const v1::JobSpec& spec, int few) {
  const int all = spec.rollout().envs_per_shard();
  return StepsInLockstep(spec.env()) ? all : std::min(few, all);
}

absl::StatusOr<TriedEnvironment> SurveyEnvironment(const v1::JobSpec& spec,
                                                   const EnvironmentFactory& make_environment) {
  auto copies = make_environment(spec.env(), {.seed = spec.seed()});
  const bool fixed_size = !copies.ok() && CopiesToTry(spec, 1) > 1;
  if (fixed_size) {
    copies = make_environment(spec.env(), {.seed = spec.seed(), .count = CopiesToTry(spec, 1)});
  }
  ELIGO_RETURN_IF_ERROR(copies.status());
  return TriedEnvironment{(*copies)->task(), (*copies)->Survey(), fixed_size};
}

absl::StatusOr<TriedEnvironment> TryEnvironment(const v1::JobSpec& spec,
                                                const EnvironmentFactory& make_environment) {
  if (spec.env().has_builtin()) return SurveyEnvironment(spec, make_environment);
  ELIGO_ASSIGN_OR_RETURN(RandomPlay first,
                         TrialCopies(spec, CopiesToTry(spec, 1), make_environment));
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
