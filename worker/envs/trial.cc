#include "worker/envs/trial.h"

#include <algorithm>
#include <span>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "worker/envs/random_play.h"
#include "worker/envs/rewinding.h"

namespace eligo {
namespace {

constexpr size_t kTrialSteps = 200;
constexpr auto kTrialTime = std::chrono::seconds(1);

constexpr char kDoesNotRepeat[] =
    "the environment gives other episodes for the same seeds and actions";

constexpr char kRemembersWarning[] =
    "an episode of the environment depends on the earlier ones, and not only on its seed; so one "
    "copy plays all of an evaluation, and a crash or --resume changes the result";
constexpr char kNotNextStep[] =
    "env.vector: metadata[\"autoreset_mode\"] is NEXT_STEP, but the step after an episode's end, "
    "which must only reset, depends on its action; if the batch resets in the step that ends an "
    "episode, that is SAME_STEP";
constexpr char kFollowsHashes[] =
    "the environment gives other episodes under another seed for Python's hashes, so it follows "
    "the order of a set, or hash(), and its policy would play wrongly in another process; sort "
    "the set, or set PYTHONHASHSEED=0 here and wherever the policy plays";

absl::StatusOr<RandomPlay> TrialCopies(const v1::JobSpec& spec, EnvRange range,
                                       const EnvironmentFactory& make_environment) {
  range.seed = spec.seed();
  absl::StatusOr<std::unique_ptr<Environment>> made = make_environment(spec.env(), range);
  if (spec.env().has_vector() && absl::IsInvalidArgument(made.status())) {
    return Annotate(made.status(), absl::StrCat("with a rollout.envs_per_shard of ", range.count));
  }
  ELIGO_RETURN_IF_ERROR(made.status());
  return RandomPlay(
      std::make_unique<CheckedEnvironment>(NameOf(spec.env()), range, *std::move(made)));
}

// The most that can change around the first copy without changing its episodes.
enum class Repeats { kAnywhere, kWithTheSameHashes, kAlone, kNever };

// Plays the first copy again in new processes, beside a second if shards have several that are
// meant to be apart.
absl::StatusOr<Repeats> Repeat(const v1::JobSpec& spec, const v1::Trial& trial,
                               const EnvironmentFactory& make_environment) {
  const int most = CopiesToTry(spec, 2);
  const int least = CopiesToTry(spec, 1);
  const std::pair<Repeats, EnvRange> attempts[] = {
      {Repeats::kAnywhere, {.count = most, .other_hashes = true}},
      {Repeats::kWithTheSameHashes, {.count = most, .apart = true}},
      {Repeats::kAlone, {.count = least, .apart = true}}};
  for (const auto& [repeats, range] : std::span(attempts).first(least < most ? 3 : 2)) {
    ELIGO_ASSIGN_OR_RETURN(RandomPlay again, TrialCopies(spec, range, make_environment));
    ELIGO_RETURN_IF_ERROR(again.Start(trial.step_hashes_size()));
    if (std::ranges::equal(again.record.front(), trial.step_hashes())) return repeats;
  }
  return Repeats::kNever;
}

}  // namespace

EnvironmentFactory AsTried(const TriedEnvironment& tried, EnvironmentFactory make_environment) {
  return [apart = !tried.trial.inexact_reason().empty(), remembers = tried.remembers,
          make = std::move(make_environment)](const v1::EnvSpec& env, EnvRange range) {
    range.apart = apart;
    range.remembers = remembers;
    return make(env, range);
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
  TriedEnvironment tried = {(*copies)->task(), (*copies)->Survey(), fixed_size};
  if (spec.env().has_builtin() || StepsInLockstep(spec.env())) return tried;
  RandomPlay play(std::make_unique<CheckedEnvironment>(
      NameOf(spec.env()), EnvRange{.seed = spec.seed()}, *std::move(copies)));
  tried.remembers = play.Start(kTrialSteps, kBriefPlay).ok() && RemembersEpisodes(play);
  return tried;
}

absl::StatusOr<TriedEnvironment> TryEnvironment(const v1::JobSpec& spec,
                                                const EnvironmentFactory& make_environment) {
  if (spec.env().has_builtin()) return SurveyEnvironment(spec, make_environment);
  ELIGO_ASSIGN_OR_RETURN(RandomPlay first,
                         TrialCopies(spec, {.count = CopiesToTry(spec, 1)}, make_environment));
  TriedEnvironment tried = {first.environment->unchecked().task(),
                            first.environment->unchecked().Survey()};
  v1::Trial& trial = tried.trial;
  const absl::Status played = first.Start(kTrialSteps, kTrialTime);
  trial.set_observations_look_batched(
      first.environment->unchecked().Survey().observations_look_batched());
  trial.mutable_step_hashes()->Assign(first.record.front().begin(), first.record.front().end());
  tried.remembers = played.ok() && !StepsInLockstep(spec.env()) && RemembersEpisodes(first);
  // From the job's time limit on, environments also idle while they take true steps.
  const uint64_t limit =
      spec.env().has_max_episode_steps() ? spec.env().max_episode_steps() : kTrialSteps;
  if (played.ok() && spec.env().has_vector() && IdleStepsAct(first, limit)) {
    return absl::InvalidArgumentError(kNotNextStep);
  }
  first.environment.reset();
  const absl::StatusOr<Repeats> repeats =
      played.ok() ? Repeat(spec, trial, make_environment) : played;
  if (!repeats.ok()) {
    const std::string_view message = repeats.status().message();
    trial.set_inexact_reason(
        absl::StrCat("the environment failed its trial: ", message.substr(0, message.find('\n'))));
    return tried;
  }
  // A worker that has PYTHONHASHSEED set may still take the job.
  if (*repeats == Repeats::kWithTheSameHashes) return absl::FailedPreconditionError(kFollowsHashes);
  if (*repeats == Repeats::kAlone) trial.add_warnings(kSharedStateWarning);
  if (*repeats != Repeats::kNever && tried.remembers) trial.add_warnings(kRemembersWarning);
  if (*repeats == Repeats::kNever) {
    if (spec.execution().reproducible()) {
      return absl::InvalidArgumentError(
          absl::StrCat("execution.reproducible cannot hold: ", kDoesNotRepeat));
    }
    trial.set_inexact_reason(kDoesNotRepeat);
    trial.add_warnings(absl::StrCat(
        kDoesNotRepeat, ", so no two runs are the same; draw random numbers from self.np_random"));
  }
  return tried;
}

}  // namespace eligo
