#include "cli/sweep/grid.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "cli/run_names.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/upgrades.h"
#include "worker/algorithms/prepare.h"

namespace eligo::cli {
namespace {

constexpr int64_t kMaxRuns = 10'000;

// Whether setting one field replaces the other.
bool Covers(const std::string& field, const std::string& other) {
  return other == field || other.starts_with(field + ".") || other.starts_with(field + "[");
}

absl::StatusOr<std::vector<Variation>> ReadVariations(const SweepArguments& arguments) {
  std::vector<Variation> variations;
  double runs = arguments.seeds;
  for (const std::string& flag : arguments.variations) {
    ELIGO_ASSIGN_OR_RETURN(Variation variation, ParseVariation(flag));
    if (variation.field == "seed") {
      return absl::InvalidArgumentError(
          "--vary seed: a sweep takes --seeds N of them, from the job's seed up");
    }
    for (const Variation& earlier : variations) {
      if (!Covers(variation.field, earlier.field)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("--vary ", variation.field, " would undo --vary ", earlier.field));
    }
    runs *= variation.values.size();
    variations.push_back(std::move(variation));
  }
  if (runs <= kMaxRuns) return variations;
  return absl::InvalidArgumentError(absl::StrCat("that makes ", FormatCount(std::min(runs, 1e18)),
                                                 " runs, and the limit is ",
                                                 FormatCount(kMaxRuns)));
}

std::vector<std::string> AssignmentsOf(std::span<const Setting> settings) {
  std::vector<std::string> assignments;
  for (const auto& [path, value] : settings) assignments.push_back(absl::StrCat(path, "=", value));
  return assignments;
}

// A fault of one combination, which is named unless the flag is.
absl::Status Blame(const absl::Status& fault, const Grid& grid, const Grid::Cell& cell) {
  for (const Variation& variation : grid.variations) {
    if (fault.message().starts_with(absl::StrCat("--set ", variation.field, "="))) {
      return {fault.code(), absl::StrCat("--vary", fault.message().substr(5))};
    }
  }
  return grid.variations.empty() ? fault : Annotate(fault, "with " + grid.Describe(cell));
}

std::string AlgorithmSection(const v1::JobSpec& spec) {
  return spec.has_ppo() ? "ppo" : "actor_critic";
}

// That the ranking will compare like with like, and that its labels will be true.
absl::Status CheckComparable(const Grid& grid, const Grid::Cell& cell) {
  const v1::JobSpec& spec = cell.job.spec;
  if (spec.has_evaluation() != grid.cells.front().job.spec.has_evaluation()) {
    return absl::InvalidArgumentError(
        "some combinations have an evaluation and some have none, so their scores would not "
        "compare");
  }
  for (const Variation& variation : grid.variations) {
    if (!variation.field.starts_with(spec.has_ppo() ? "actor_critic." : "ppo.")) continue;
    return absl::InvalidArgumentError(absl::StrCat("--vary ", variation.field,
                                                   " does nothing with ", grid.Describe(cell),
                                                   ", which trains with ", AlgorithmSection(spec)));
  }
  return absl::OkStatus();
}

// All that a trial depends on.
std::string TrialKey(const v1::JobSpec& spec) {
  v1::JobSpec key;
  *key.mutable_env() = spec.env();
  key.mutable_rollout()->set_envs_per_shard(CopiesToTry(spec, 2));
  key.mutable_execution()->set_reproducible(spec.execution().reproducible());
  return FormatJob(key);
}

// Checks cells. Those with the same environment must come in a row, to share its trial.
class GridChecker {
 public:
  GridChecker(const std::string& device, const EnvAccess& access, const WorkerOptions* worker,
              Narrator& narrator)
      : device_(device), access_(access), worker_(worker), narrator_(narrator) {}

  // Returns the memory that a run needs here.
  absl::StatusOr<int64_t> Check(Grid::Cell& cell, const std::string& trial_key) {
    const JobInput& job = cell.job;
    if (std::exchange(trial_key_, trial_key) != trial_key) {
      factory_ = FactoryWith(access_, job.code);
      tried_ = TryEnvironment(job.spec, factory_);
    }
    cell.trial = tried_.ok() ? tried_->trial : v1::Trial();
    cell.hash =
        Sha256().Add(LastingText(WithoutSeed(job.spec))).Add(cell.trial.code_sha256()).Finish();
    const std::string device = DeviceFor(job.spec, "");
    if (worker_ != nullptr && job.spec.execution().device() != v1::DEVICE_ANY &&
        (device == "cpu") != (device_ == "cpu")) {
      return absl::InvalidArgumentError(
          absl::StrCat("execution.device rules out the sweep's device, ", device_));
    }
    const auto prepared =
        tried_.ok() ? PrepareJob(job.spec, device_, factory_, *tried_) : tried_.status();
    if (worker_ == nullptr && absl::IsFailedPrecondition(prepared.status())) {
      NoteOnce(absl::StrCat("only workers can check the model and the environment, since here ",
                            prepared.status().message()));
      return 0;
    }
    ELIGO_RETURN_IF_ERROR(prepared.status());
    ELIGO_RETURN_IF_ERROR((*prepared)->CheckFlaws());
    const v1::Blueprint& blueprint = (*prepared)->blueprint();
    for (const std::string& warning : Warnings(job.spec, blueprint, 1)) NoteOnce(warning);
    if (worker_ != nullptr) return CheckRunsHere(job, blueprint, *worker_);
    ELIGO_RETURN_IF_ERROR(CheckInitialWeights(job, blueprint));
    return 0;
  }

 private:
  static v1::JobSpec WithoutSeed(v1::JobSpec spec) {
    spec.clear_seed();
    return spec;
  }

  void NoteOnce(const std::string& text) {
    if (said_.insert(text).second) narrator_.Note("note: " + text);
  }

  const std::string& device_;
  const EnvAccess& access_;
  const WorkerOptions* const worker_;
  Narrator& narrator_;
  std::string trial_key_;
  EnvironmentFactory factory_;
  absl::StatusOr<TriedEnvironment> tried_;
  std::set<std::string> said_;
};

}  // namespace

JobInput Grid::JobOf(size_t run) const {
  JobInput job = CellOf(run).job;
  job.spec.set_seed(job.spec.seed() + run % seeds);
  return job;
}

std::string Grid::FolderOf(size_t run) const {
  const Cell& cell = CellOf(run);
  std::vector<std::string> words;
  for (const auto& [path, value] : SettingsOf(cell)) {
    words.push_back(absl::StrCat(path.substr(path.rfind('.') + 1), "_",
                                 absl::StrReplaceAll(value, {{"[", ""}, {"]", ""}, {", ", "_"}})));
  }
  return absl::StrCat(FolderName(words.empty() ? cell.job.spec.name() : absl::StrJoin(words, "-")),
                      "-", cell.hash.substr(0, 10), "-seed_", cell.job.spec.seed() + run % seeds);
}

std::vector<Setting> Grid::SettingsOf(const Cell& cell) const {
  std::vector<Setting> settings;
  settings.reserve(variations.size());
  for (size_t i = 0; i < variations.size(); ++i) {
    settings.push_back({variations[i].field, variations[i].values[cell.values[i]].text});
  }
  return settings;
}

std::string Grid::Describe(const Cell& cell) const {
  return variations.empty() ? cell.job.spec.name()
                            : absl::StrJoin(AssignmentsOf(SettingsOf(cell)), " ");
}

absl::StatusOr<Grid> ReadGrid(const SweepArguments& arguments) {
  Grid grid = {.seeds = static_cast<size_t>(arguments.seeds)};
  ELIGO_ASSIGN_OR_RETURN(grid.variations, ReadVariations(arguments));
  grid.cells.resize(1);
  for (const Variation& variation : grid.variations) {
    for (const Grid::Cell& cell : std::exchange(grid.cells, {})) {
      for (size_t value = 0; value < variation.values.size(); ++value) {
        grid.cells.emplace_back(cell).values.push_back(value);
      }
    }
  }
  ELIGO_ASSIGN_OR_RETURN(JobReader reader, JobReader::Open(arguments.job));
  std::map<std::string, const Grid::Cell*> jobs;
  for (Grid::Cell& cell : grid.cells) {
    absl::StatusOr<JobInput> job = reader.Read(AssignmentsOf(grid.SettingsOf(cell)));
    if (!job.ok()) return Blame(job.status(), grid, cell);
    cell.job = *std::move(job);
    ELIGO_RETURN_IF_ERROR(CheckComparable(grid, cell));
    if (const auto [same, added] = jobs.emplace(FormatJob(cell.job.spec), &cell); !added) {
      return absl::InvalidArgumentError(
          absl::StrCat(grid.Describe(*same->second), " and ", grid.Describe(cell),
                       " are the same job; a value that is a list needs brackets of its own, as in "
                       "[[64, 64], [128]]"));
    }
  }
  return grid;
}

absl::Status CheckGrid(Grid& grid, const std::string& device, const EnvAccess& access,
                       const WorkerOptions* worker, Narrator& narrator) {
  std::multimap<std::string, Grid::Cell*> by_trial;
  for (Grid::Cell& cell : grid.cells) by_trial.emplace(TrialKey(cell.job.spec), &cell);
  GridChecker checker(device, access, worker, narrator);
  for (const auto& [trial_key, cell] : by_trial) {
    const absl::StatusOr<int64_t> bytes = checker.Check(*cell, trial_key);
    if (!bytes.ok()) return Blame(Annotate(bytes.status(), cell->job.label), grid, *cell);
    grid.most_memory_bytes = std::max(grid.most_memory_bytes, *bytes);
  }
  return absl::OkStatus();
}

}  // namespace eligo::cli
