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
#include "core/job/algorithm.h"
#include "core/job/curriculum.h"
#include "core/job/upgrades.h"
#include "worker/algorithms/prepare.h"

namespace eligo::cli {
namespace {

constexpr int64_t kMaxRuns = 10'000;
constexpr char kSweeps[] = "sweeps";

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

// That the ranking will compare like with like, and that its labels will be true.
absl::Status CheckComparable(const Grid& grid, const Grid::Cell& cell) {
  const v1::JobSpec& spec = cell.job.spec;
  if (spec.has_evaluation() != grid.cells.front().job.spec.has_evaluation()) {
    return absl::InvalidArgumentError(
        "some combinations have an evaluation and some have none, so their scores would not "
        "compare");
  }
  for (const Variation& variation : grid.variations) {
    const auto* section = v1::JobSpec::descriptor()->FindFieldByName(
        variation.field.substr(0, variation.field.find('.')));
    const bool of_algorithm = section != nullptr && section->real_containing_oneof() != nullptr &&
                              section->name() != variation.field;
    if (!of_algorithm || section->name() == AlgorithmName(spec)) continue;
    return absl::InvalidArgumentError(absl::StrCat("--vary ", variation.field,
                                                   " does nothing with ", grid.Describe(cell),
                                                   ", which trains with ", AlgorithmName(spec)));
  }
  return absl::OkStatus();
}

// The training return counts the noise of exploring, so a run is scored by its greedy policy.
void EvaluateAtTheEnd(const OtherDefaults::Named& named, v1::JobSpec& job) {
  // These two need evaluations along the way, as their refusal says.
  if (job.stop().has_patience() || job.stop().has_evaluation_return()) return;
  if (job.has_evaluation() || named.contains("evaluation")) return;
  job.mutable_evaluation()->set_every_steps(std::max<int64_t>(1, job.stop().steps()));
}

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
  GridChecker(Grid& grid, const std::string& device, const EnvAccess& access,
              const WorkerOptions* worker)
      : grid_(grid), device_(device), access_(access), worker_(worker) {}

  // Returns the memory that a run needs here.
  absl::StatusOr<int64_t> Check(Grid::Cell& cell) {
    const JobInput& job = cell.job;
    if (std::exchange(trial_key_, cell.trial_key) != cell.trial_key) {
      factory_ = FactoryWith(access_, job.files[kCodeFile]);
      tried_ = TryEnvironment(AtLastStage(job.spec), factory_);
    }
    cell.trial = tried_.ok() ? tried_->trial : v1::Trial();
    Sha256 hash;
    hash.Add(LastingText(WithoutSeed(job.spec)));
    if (grid_.hashes_plugins || !job.spec.env().has_plugin()) hash.Add(cell.trial.code_sha256());
    cell.hash = hash.Finish();
    const std::string device = DeviceFor(job.spec, "");
    if (worker_ != nullptr && job.spec.execution().device() != v1::DEVICE_ANY &&
        (device == "cpu") != (device_ == "cpu")) {
      return absl::InvalidArgumentError(
          absl::StrCat("execution.device rules out the sweep's device, ", device_));
    }
    const auto prepared =
        tried_.ok() ? PrepareJob(job.spec, device_, factory_, {access_, job.files}, *tried_)
                    : tried_.status();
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
    if (said_.insert(text).second) grid_.notes.push_back("note: " + text);
  }

  Grid& grid_;
  const std::string& device_;
  const EnvAccess& access_;
  const WorkerOptions* const worker_;
  std::string trial_key_;
  EnvironmentFactory factory_;
  absl::StatusOr<TriedEnvironment> tried_;
  std::set<std::string> said_;
};

}  // namespace

JobInput Grid::JobOf(size_t run) const {
  JobInput job = CellOf(run).job;
  job.spec.set_seed(SeedOf(run));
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
                      "-", cell.hash.substr(0, 10), "-seed_", SeedOf(run));
}

std::filesystem::path Grid::DefaultFolder() const {
  Sha256 hash;
  for (const Cell& cell : cells) hash.Add(cell.hash);
  return std::filesystem::path(kSweeps) /
         absl::StrCat(FolderName(cells.front().job.spec.name()), "-", hash.Finish().substr(0, 6));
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

absl::StatusOr<Grid> LayOutGrid(const SweepArguments& arguments) {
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
  return grid;
}

std::vector<std::filesystem::path> CandidateFolders(const SweepArguments& arguments,
                                                    const Grid& grid, const JobReader& reader) {
  if (!arguments.out.empty()) return {arguments.out};
  const absl::StatusOr<std::string> name =
      reader.ReadName(AssignmentsOf(grid.SettingsOf(grid.cells.front())));
  if (!name.ok()) return {};
  std::vector<std::filesystem::path> folders;
  std::error_code missing;
  for (const auto& entry : std::filesystem::directory_iterator(kSweeps, missing)) {
    const std::string own = entry.path().filename();
    if (own.substr(0, own.rfind('-')) == FolderName(*name)) folders.push_back(entry);
  }
  std::ranges::sort(folders);
  return folders;
}

absl::Status ReadJobs(Grid& grid, JobReader& reader, const SweepFile& sweep) {
  grid.hashes_plugins = sweep.defaults.has_value();
  std::map<std::string, const Grid::Cell*> jobs;
  for (Grid::Cell& cell : grid.cells) {
    const auto fill = [&](const OtherDefaults::Named& named, v1::JobSpec& spec) {
      if (!sweep.defaults) return FillUnrecordedDefaults(spec);
      EvaluateAtTheEnd(named, spec);
      cell.given = spec;
      sweep.defaults->Fill(spec);
    };
    absl::StatusOr<JobInput> job = reader.Read(AssignmentsOf(grid.SettingsOf(cell)),
                                               {.fill = fill, .words_are_text = !sweep.defaults});
    if (!job.ok()) return Blame(job.status(), grid, cell);
    cell.job = *std::move(job);
    cell.trial_key = TrialKey(AtLastStage(cell.job.spec));
    ELIGO_RETURN_IF_ERROR(CheckComparable(grid, cell));
    if (const auto [same, added] = jobs.emplace(FormatJob(cell.job.spec), &cell); !added) {
      return absl::InvalidArgumentError(
          absl::StrCat(grid.Describe(*same->second), " and ", grid.Describe(cell),
                       " are the same job; a value that is a list needs brackets of its own, as in "
                       "[[64, 64], [128]]"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckGrid(Grid& grid, const std::string& device, const EnvAccess& access,
                       const WorkerOptions* worker) {
  std::multimap<std::string_view, Grid::Cell*> by_trial;
  for (Grid::Cell& cell : grid.cells) by_trial.emplace(cell.trial_key, &cell);
  GridChecker checker(grid, device, access, worker);
  for (const auto& [trial_key, cell] : by_trial) {
    const absl::StatusOr<int64_t> bytes = checker.Check(*cell);
    if (!bytes.ok()) return Blame(Annotate(bytes.status(), cell->job.label), grid, *cell);
    grid.most_memory_bytes = std::max(grid.most_memory_bytes, *bytes);
  }
  return absl::OkStatus();
}

}  // namespace eligo::cli
