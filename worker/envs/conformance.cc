#include "worker/envs/conformance.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "worker/envs/checked_environment.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

constexpr int kEnvs = 4;
constexpr size_t kStepsBeforeSaving = 200;
constexpr auto kTimeBeforeSaving = std::chrono::seconds(2);

// A hash of each step of each environment, as [envs][steps].
using Record = std::vector<std::vector<absl::crc32c_t>>;

// What is checked.
struct Subject {
  const v1::JobSpec& spec;
  const v1::Task& task;
  const EnvironmentFactory& make_environment;
};

// Takes every legal option alike, and continuous actions as an untrained policy does.
class RandomPlay {
 public:
  static absl::StatusOr<RandomPlay> Create(const Subject& subject, uint32_t first, int count) {
    RandomPlay play(subject.task, {.seed = subject.spec.seed(), .first = first, .count = count});
    ELIGO_ASSIGN_OR_RETURN(play.environment,
                           CheckedEnvironment::Create(subject.make_environment, subject.spec.env(),
                                                      subject.task, play.range_));
    return play;
  }

  Observations current() { return {observations_, masks_}; }

  absl::Status PlayUntil(uint64_t clock) {
    while (environment->clock() < clock) {
      DrawActions();
      const std::vector<float> seen = observations_;
      ELIGO_RETURN_IF_ERROR(environment->Step({options_, amounts_},
                                              {rewards_, endings_, last_observations_, current()}));
      for (size_t env = 0; env < record.size(); ++env) {
        absl::crc32c_t hash{0};
        for (const std::span<const std::byte> rows :
             {std::as_bytes(std::span(seen)), std::as_bytes(std::span(rewards_)),
              std::as_bytes(std::span(endings_))}) {
          const size_t width = rows.size() / record.size();
          hash =
              absl::ExtendCrc32c(hash, {reinterpret_cast<const char*>(&rows[env * width]), width});
        }
        record[env].push_back(hash);
        episodes += endings_[env] == Ending::kNone ? 0 : 1;
      }
    }
    return absl::OkStatus();
  }

  std::unique_ptr<CheckedEnvironment> environment;
  Record record;
  int episodes = 0;

 private:
  RandomPlay(const v1::Task& task, const EnvRange& range)
      : record(range.count),
        task_(&task),
        range_(range),
        observations_(range.count * Widths(task).observation),
        last_observations_(observations_.size()),
        masks_(range.count * Widths(task).mask),
        rewards_(range.count),
        endings_(range.count) {}

  void DrawActions() {
    options_.clear();
    amounts_.clear();
    const v1::ContinuousActions& box = task_->continuous();
    for (int env = 0, mask = 0; env < range_.count; ++env) {
      RandomStream random(range_.seed, Purpose::kAction, range_.first + env, environment->clock());
      for (const int size : task_->discrete().sizes()) {
        std::vector<int32_t> legal;
        for (int option = 0; option < size; ++option) {
          if (masks_.empty() || masks_[mask++] != 0) legal.push_back(option);
        }
        options_.push_back(legal[static_cast<size_t>(random.Uniform() * legal.size())]);
      }
      for (int i = 0; i < box.low_size(); ++i) {
        amounts_.push_back(std::clamp<float>(random.Normal(), box.low(i), box.high(i)));
      }
    }
  }

  const v1::Task* task_;
  EnvRange range_;
  std::vector<float> observations_;
  std::vector<float> last_observations_;
  std::vector<uint8_t> masks_;
  std::vector<double> rewards_;
  std::vector<Ending> endings_;
  std::vector<int32_t> options_;
  std::vector<float> amounts_;
};

absl::StatusOr<Record> PlayAfresh(const Subject& subject, uint32_t first, int count, size_t steps) {
  ELIGO_ASSIGN_OR_RETURN(RandomPlay play, RandomPlay::Create(subject, first, count));
  ELIGO_RETURN_IF_ERROR(play.environment->Start(play.current()));
  ELIGO_RETURN_IF_ERROR(play.PlayUntil(steps));
  return std::move(play.record);
}

// Whether a batch that is restored after `saved_at` steps does the rest of the record.
absl::StatusOr<bool> GoesOn(const Subject& subject, std::string_view state, size_t saved_at,
                            const Record& record) {
  ELIGO_ASSIGN_OR_RETURN(RandomPlay play, RandomPlay::Create(subject, 0, kEnvs));
  std::vector<uint8_t> abandoned(kEnvs);
  ELIGO_RETURN_IF_ERROR(play.environment->Restore(state, saved_at, play.current(), abandoned));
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
                                                      const EnvironmentFactory& make_environment) {
  const Subject subject = {spec, task, make_environment};
  ELIGO_ASSIGN_OR_RETURN(RandomPlay first, RandomPlay::Create(subject, 0, kEnvs));
  ELIGO_RETURN_IF_ERROR(first.environment->Start(first.current()));
  const auto deadline = std::chrono::steady_clock::now() + kTimeBeforeSaving;
  size_t saved_at = 0;
  while (saved_at < kStepsBeforeSaving && std::chrono::steady_clock::now() < deadline) {
    ELIGO_RETURN_IF_ERROR(first.PlayUntil(++saved_at));
  }
  const std::string state = first.environment->unchecked().Save();
  const size_t steps = saved_at + (saved_at + 1) / 2;
  ELIGO_RETURN_IF_ERROR(first.PlayUntil(steps));
  first.environment.reset();

  const int64_t limit = task.max_episode_steps();
  std::vector<Finding> findings = {
      {"runs", true, absl::StrCat(Plural(steps, "step"), " in each of ", kEnvs, " environments")},
      Judge("ends", limit > 0 || first.episodes > 0,
            absl::StrCat(Plural(first.episodes, "episode"), " ended, with ",
                         limit > 0 ? "a time limit of " + Plural(limit, "step") : "no time limit"),
            "no episode ended, so there may never be a mean return; set env.max_episode_steps")};

  ELIGO_ASSIGN_OR_RETURN(const Record again, PlayAfresh(subject, 0, kEnvs, steps));
  findings.push_back(
      Judge("repeats", again == first.record, "the same seeds and actions give the same episodes",
            "the same seeds and actions give other episodes, so no two runs are the same; draw "
            "all random numbers from the seed that reset is given"));
  if (again != first.record) return findings;

  ELIGO_ASSIGN_OR_RETURN(const Record alone, PlayAfresh(subject, 1, 1, steps));
  findings.push_back(Judge("independent", alone[0] == first.record[1],
                           "an environment does alone what it does beside others",
                           "an environment does something else when it is alone; look for state "
                           "that they share, such as a global random generator"));

  ELIGO_ASSIGN_OR_RETURN(const bool goes_on, GoesOn(subject, state, saved_at, first.record));
  findings.push_back(Judge("restores", goes_on, "episodes come back from a checkpoint as they were",
                           "episodes do not come back from a checkpoint, so a crash or --resume "
                           "changes the result; let nothing of an earlier episode outlast reset"));
  return findings;
}

}  // namespace eligo
