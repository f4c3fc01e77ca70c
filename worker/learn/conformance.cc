#include "worker/learn/conformance.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "core/text.h"
#include "worker/learn/actor.h"
#include "worker/model/build.h"

namespace eligo {
namespace {

constexpr int kEnvs = 4;
constexpr size_t kStepsBeforeSaving = 200;
constexpr auto kTimeBeforeSaving = std::chrono::seconds(2);

// A hash of each step of each environment, as [envs][steps].
using Record = std::vector<std::vector<absl::crc32c_t>>;

// A linear model of zeros, which takes every legal action alike.
absl::StatusOr<JobSetup> SetUpRandomPlay(const v1::JobSpec& spec, const v1::Task& task,
                                         EnvironmentFactory make_environment) {
  JobSetup setup = {.spec = spec, .make_environment = std::move(make_environment), .task = task};
  setup.spec.mutable_normalize()->set_observations(false);
  v1::ModelSpec model;
  model.mutable_mlp();
  ELIGO_ASSIGN_OR_RETURN(setup.graph, BuildGraph(model, task, DataType::kFloat32));
  ELIGO_ASSIGN_OR_RETURN(setup.backend, ChooseBackend(v1::BACKEND_AUTO, setup.graph, "cpu"));
  return setup;
}

// The actor checks all that the environments show, as it does in training.
struct RandomPlay {
  static absl::StatusOr<RandomPlay> Create(const JobSetup& setup, uint32_t first, int count) {
    RandomPlay play = {.record = Record(count)};
    ELIGO_ASSIGN_OR_RETURN(
        play.actor,
        Actor<float>::Create(setup, {.seed = setup.spec.seed(), .first = first, .count = count},
                             {.envs = count, .steps = 1, .carry_traces = false}));
    ELIGO_RETURN_IF_ERROR(
        play.actor->SetWeights({.parameters = TensorList::Zeros(setup.graph.parameters)}));
    return play;
  }

  absl::Status PlayUntil(uint64_t clock) {
    while (actor->clock() < clock) {
      ELIGO_RETURN_IF_ERROR(actor->Play(/*temperature=*/1, /*greedy=*/false));
      for (size_t env = 0; env < record.size(); ++env) {
        absl::crc32c_t hash{0};
        for (const std::span<const std::byte> rows :
             {std::as_bytes(actor->raw_observations()), std::as_bytes(actor->rewards()),
              std::as_bytes(actor->endings())}) {
          const size_t width = rows.size() / record.size();
          hash =
              absl::ExtendCrc32c(hash, {reinterpret_cast<const char*>(&rows[env * width]), width});
        }
        record[env].push_back(hash);
        episodes += actor->endings()[env] == Ending::kNone ? 0 : 1;
      }
    }
    return absl::OkStatus();
  }

  std::unique_ptr<Actor<float>> actor;
  Record record;
  int episodes = 0;
};

absl::StatusOr<Record> PlayAfresh(const JobSetup& setup, uint32_t first, int count, size_t steps) {
  ELIGO_ASSIGN_OR_RETURN(RandomPlay play, RandomPlay::Create(setup, first, count));
  ELIGO_RETURN_IF_ERROR(play.actor->Start());
  ELIGO_RETURN_IF_ERROR(play.PlayUntil(steps));
  return std::move(play.record);
}

// Whether a batch that is restored after `saved_at` steps does the rest of the record.
absl::StatusOr<bool> GoesOn(const JobSetup& setup, std::string_view state, size_t saved_at,
                            const Record& record) {
  ELIGO_ASSIGN_OR_RETURN(RandomPlay play, RandomPlay::Create(setup, 0, kEnvs));
  std::vector<uint8_t> abandoned(kEnvs);
  ELIGO_RETURN_IF_ERROR(
      play.actor->environment().Restore(state, saved_at, play.actor->current(), abandoned));
  ELIGO_RETURN_IF_ERROR(play.PlayUntil(record[0].size()));
  for (int env = 0; env < kEnvs; ++env) {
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
                                                      EnvironmentFactory make_environment) {
  ELIGO_ASSIGN_OR_RETURN(const JobSetup setup,
                         SetUpRandomPlay(spec, task, std::move(make_environment)));
  ELIGO_ASSIGN_OR_RETURN(RandomPlay first, RandomPlay::Create(setup, 0, kEnvs));
  ELIGO_RETURN_IF_ERROR(first.actor->Start());
  const auto deadline = std::chrono::steady_clock::now() + kTimeBeforeSaving;
  size_t saved_at = 0;
  while (saved_at < kStepsBeforeSaving && std::chrono::steady_clock::now() < deadline) {
    ELIGO_RETURN_IF_ERROR(first.PlayUntil(++saved_at));
  }
  const std::string state = first.actor->environment().unchecked().Save();
  const size_t steps = saved_at + (saved_at + 1) / 2;
  ELIGO_RETURN_IF_ERROR(first.PlayUntil(steps));
  first.actor.reset();

  const int64_t limit = task.max_episode_steps();
  std::vector<Finding> findings = {
      {"runs", true, absl::StrCat(Plural(steps, "step"), " in each of ", kEnvs, " environments")},
      Judge("ends", limit > 0 || first.episodes > 0,
            absl::StrCat(Plural(first.episodes, "episode"), " ended, with ",
                         limit > 0 ? "a time limit of " + Plural(limit, "step") : "no time limit"),
            "no episode ended, so there may never be a mean return; set env.max_episode_steps")};

  ELIGO_ASSIGN_OR_RETURN(const Record again, PlayAfresh(setup, 0, kEnvs, steps));
  findings.push_back(
      Judge("repeats", again == first.record, "the same seeds and actions give the same episodes",
            "the same seeds and actions give other episodes, so no two runs are the same; draw "
            "all random numbers from the seed that reset is given"));
  if (again != first.record) return findings;

  ELIGO_ASSIGN_OR_RETURN(const Record alone, PlayAfresh(setup, 1, 1, steps));
  findings.push_back(Judge("independent", alone[0] == first.record[1],
                           "an environment does alone what it does beside others",
                           "an environment does something else when it is alone; look for state "
                           "that they share, such as a global random generator"));

  ELIGO_ASSIGN_OR_RETURN(const bool goes_on, GoesOn(setup, state, saved_at, first.record));
  findings.push_back(Judge("restores", goes_on, "episodes come back from a checkpoint as they were",
                           "episodes do not come back from a checkpoint, so a crash or --resume "
                           "changes the result; let nothing of an earlier episode outlast reset"));
  return findings;
}

}  // namespace eligo
