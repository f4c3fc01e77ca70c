#include "worker/envs/trial.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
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
constexpr char kSharesGenerators[] =
    "the environment's copies draw from a random generator that they share, so a crash or --resume "
    "may change the result; draw random numbers from self.np_random";
constexpr char kSharesState[] =
    "the environment's copies share state, so each would corrupt the episodes of the others; ";
constexpr char kUnsharePython[] =
    "keep all state on self, and not in a class attribute or a global variable, or set "
    "rollout.envs_per_shard: 1 to give each copy a process";
constexpr char kUnsharePlugin[] =
    "keep all state, and any random generator, in what the plugin's create makes";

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
enum class Repeats { kAnywhere, kWithTheSameHashes, kWithItsOwnGenerators, kAlone, kNever };

// Plays the first copy again in new processes.
struct Repetition {
  // Beside a second copy, if shards have several that are meant to be apart.
  absl::StatusOr<Repeats> Find() const {
    const EnvRange other_hashes = {.count = CopiesToTry(spec, 2), .other_hashes = true};
    const EnvRange together = {.count = other_hashes.count, .apart = true};
    const EnvRange shielded = {.count = together.count, .apart = true, .shielded = true};
    const EnvRange alone = {.count = CopiesToTry(spec, 1), .apart = true};
    ELIGO_ASSIGN_OR_RETURN(size_t same, SameSteps(other_hashes));
    if (same == steps) return Repeats::kAnywhere;
    ELIGO_ASSIGN_OR_RETURN(same, SameSteps(together));
    if (same == steps) return Confirm(Repeats::kWithTheSameHashes, together, other_hashes);
    if (alone.count == together.count) return Repeats::kNever;
    ELIGO_ASSIGN_OR_RETURN(same, SameSteps(alone));
    if (same < steps) return Repeats::kNever;
    ELIGO_ASSIGN_OR_RETURN(same, SameSteps(shielded));
    if (same >= steps_apart) return Repeats::kWithItsOwnGenerators;
    return Confirm(Repeats::kAlone, alone, shielded);
  }

  // An environment that draws little, and from no seed, agrees or differs by chance.
  absl::StatusOr<Repeats> Confirm(Repeats finding, const EnvRange& agrees,
                                  const EnvRange& differs) const {
    constexpr int kConfirmations = 3;
    for (int i = 0; i < kConfirmations; ++i) {
      ELIGO_ASSIGN_OR_RETURN(size_t same, SameSteps(agrees));
      if (same < steps) return Repeats::kNever;
      ELIGO_ASSIGN_OR_RETURN(same, SameSteps(differs));
      if (same == steps) return Repeats::kNever;
    }
    return finding;
  }

  // How many come before the first that differs.
  absl::StatusOr<size_t> SameSteps(const EnvRange& range) const {
    ELIGO_ASSIGN_OR_RETURN(RandomPlay again, TrialCopies(spec, range, make_environment));
    ELIGO_RETURN_IF_ERROR(again.Start(steps));
    return std::ranges::mismatch(trial.step_hashes(), again.record.front()).in1 -
           trial.step_hashes().begin();
  }

  const v1::JobSpec& spec;
  const v1::Trial& trial;
  const EnvironmentFactory& make_environment;
  const size_t steps;        // Of the trial.
  const size_t steps_apart;  // Those of them that another copy must leave as they are.
};

void AddFlaw(const std::string& flaw, TriedEnvironment& tried) {
  tried.flaws.push_back(flaw);
  tried.trial.add_warnings(flaw);
}

}  // namespace

absl::Status RefuseFlaws(const v1::JobSpec& spec, const Flaws& flaws) {
  // The refusals came with that version, and a stored job keeps its own.
  if (flaws.empty() || spec.normalize().version() < 2) return absl::OkStatus();
  return absl::InvalidArgumentError(Printable(absl::StrJoin(flaws, "\n")));
}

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
  ELIGO_ASSIGN_OR_RETURN(const Flaws flaws, (*copies)->FindFlaws());
  ELIGO_RETURN_IF_ERROR(RefuseFlaws(spec, flaws));
  for (const std::string& flaw : flaws) AddFlaw(flaw, tried);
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
  Environment& copy = first.environment->unchecked();
  ELIGO_ASSIGN_OR_RETURN(const Flaws unplayed, copy.FindFlaws());
  const absl::Status played = first.Start(kTrialSteps, kTrialTime);
  trial.set_observations_look_batched(copy.Survey().observations_look_batched());
  for (const std::string& flaw : copy.FindFlaws().value_or(unplayed)) AddFlaw(flaw, tried);
  const size_t steps = first.record.front().size();
  const size_t first_episode = first.first_episode_steps > 0 ? first.first_episode_steps : steps;
  trial.mutable_step_hashes()->Assign(first.record.front().begin(), first.record.front().end());
  tried.remembers = played.ok() && !StepsInLockstep(spec.env()) && RemembersEpisodes(first);
  // From the job's time limit on, environments also idle while they take true steps.
  const uint64_t limit =
      spec.env().has_max_episode_steps() ? spec.env().max_episode_steps() : kTrialSteps;
  if (played.ok() && spec.env().has_vector() && IdleStepsAct(first, limit)) {
    return absl::InvalidArgumentError(kNotNextStep);
  }
  first.environment.reset();
  // Copies that take their episodes from one list, as of days, do each other no harm.
  const Repetition repetition = {spec, trial, make_environment, steps,
                                 tried.remembers ? first_episode : steps};
  const absl::StatusOr<Repeats> repeats = played.ok() ? repetition.Find() : played;
  if (!repeats.ok()) {
    const std::string_view message = repeats.status().message();
    trial.set_inexact_reason(
        absl::StrCat("the environment failed its trial: ", message.substr(0, message.find('\n'))));
    return tried;
  }
  // A worker that has PYTHONHASHSEED set may still take the job.
  if (*repeats == Repeats::kWithTheSameHashes) return absl::FailedPreconditionError(kFollowsHashes);
  if (*repeats == Repeats::kWithItsOwnGenerators && !tried.remembers) {
    trial.add_warnings(kSharesGenerators);
  }
  if (*repeats == Repeats::kAlone) {
    AddFlaw(absl::StrCat(kSharesState, spec.env().has_plugin() ? kUnsharePlugin : kUnsharePython),
            tried);
  }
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
