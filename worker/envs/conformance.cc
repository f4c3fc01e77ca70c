#include "worker/envs/conformance.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "worker/envs/random_play.h"
#include "worker/envs/trial.h"

namespace eligo {
namespace {

constexpr int kEnvs = 4;
constexpr size_t kStepsBeforeSaving = 200;
constexpr auto kTimeBeforeSaving = std::chrono::seconds(2);

using Record = RandomPlay::Record;

// What is checked.
struct Subject {
  absl::StatusOr<RandomPlay> Play(uint32_t first, int count) const {
    const EnvRange range = {.seed = spec.seed(), .first = first, .count = count};
    ELIGO_ASSIGN_OR_RETURN(auto environment,
                           CheckedEnvironment::Create(make_environment, spec.env(), task, range));
    return RandomPlay(std::move(environment));
  }

  absl::StatusOr<Record> PlayAfresh(uint32_t first, int count, size_t steps) const {
    ELIGO_ASSIGN_OR_RETURN(RandomPlay play, Play(first, count));
    ELIGO_RETURN_IF_ERROR(play.Start(steps));
    return std::move(play.record);
  }

  const v1::JobSpec& spec;
  const v1::Task& task;
  const EnvironmentFactory& make_environment;
  const int envs = CopiesToTry(spec, kEnvs);
};

// Whether a batch that is restored after `saved_at` steps does the rest of the record.
absl::StatusOr<bool> GoesOn(const Subject& subject, std::string_view state, size_t saved_at,
                            const Record& record) {
  ELIGO_ASSIGN_OR_RETURN(RandomPlay play, subject.Play(0, subject.envs));
  std::vector<uint8_t> abandoned(subject.envs);
  ELIGO_RETURN_IF_ERROR(play.environment->Restore(state, saved_at, play.current(), abandoned));
  ELIGO_RETURN_IF_ERROR(play.PlayUntil(record[0].size()));
  for (int env = 0; env < subject.envs; ++env) {
    const auto rest = std::span(record[env]).subspan(saved_at);
    if (abandoned[env] || !std::ranges::equal(play.record[env], rest)) return false;
  }
  return true;
}

Finding Judge(std::string check, bool passed, std::string_view good, std::string_view bad) {
  return {std::move(check), passed, std::string(passed ? good : bad)};
}

}  // namespace

absl::StatusOr<std::vector<Finding>> CheckConformance(const v1::JobSpec& spec, const v1::Task& task,
                                                      const EnvironmentFactory& make_environment) {
  const Subject subject = {spec, task, make_environment};
  ELIGO_ASSIGN_OR_RETURN(RandomPlay first, subject.Play(0, subject.envs));
  ELIGO_RETURN_IF_ERROR(first.Start(kStepsBeforeSaving, kTimeBeforeSaving));
  const size_t saved_at = first.environment->clock();
  const std::string state = first.environment->unchecked().Save();
  const size_t steps = saved_at + (saved_at + 1) / 2;
  const auto began = std::chrono::steady_clock::now();
  ELIGO_RETURN_IF_ERROR(first.PlayUntil(steps));
  const std::chrono::duration<double> took = std::chrono::steady_clock::now() - began;
  first.environment.reset();

  const int64_t limit = task.max_episode_steps();
  std::vector<Finding> findings = {
      {"runs", true,
       absl::StrCat(Plural(steps, "step"), " in each of ", Plural(subject.envs, "environment")),
       took.count() / std::max<size_t>(1, (steps - saved_at) * subject.envs)},
      Judge("ends", limit > 0 || first.episodes > 0,
            absl::StrCat(Plural(first.episodes, "episode"), " ended, with ",
                         limit > 0 ? "a time limit of " + Plural(limit, "step") : "no time limit"),
            "no episode ended, so there may never be a mean return; set env.max_episode_steps")};

  ELIGO_ASSIGN_OR_RETURN(const Record again, subject.PlayAfresh(0, subject.envs, steps));
  findings.push_back(
      Judge("repeats", again == first.record, "the same seeds and actions give the same episodes",
            "the same seeds and actions give other episodes, so no two runs are the same; draw "
            "all random numbers from the seed that reset is given"));
  if (again != first.record) return findings;

  if (StepsInLockstep(spec.env())) {
    findings.push_back(
        {"restores", false,
         "episodes of a batched environment do not come back from a checkpoint, so a "
         "crash or --resume changes the result"});
    return findings;
  }

  if (subject.envs > 1) {
    ELIGO_ASSIGN_OR_RETURN(const Record alone, subject.PlayAfresh(1, 1, steps));
    findings.push_back(Judge("independent", alone[0] == first.record[1],
                             "an environment does alone what it does beside others",
                             "a copy does something else beside another than alone; look for state "
                             "that they share, such as a class attribute or a global generator"));
  }

  ELIGO_ASSIGN_OR_RETURN(const bool goes_on, GoesOn(subject, state, saved_at, first.record));
  findings.push_back(Judge("restores", goes_on, "episodes come back from a checkpoint as they were",
                           "episodes do not come back from a checkpoint, so a crash or --resume "
                           "changes the result; let nothing of an earlier episode outlast reset"));
  return findings;
}

}  // namespace eligo
