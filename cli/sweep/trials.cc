#include "cli/sweep/trials.h"

#include <set>

#include "absl/strings/str_cat.h"
#include "cli/interrupt.h"
#include "core/job/curriculum.h"
#include "core/protocol/trials.h"
#include "server/store/run_folder.h"
#include "worker/envs/kinds/factory.h"
#include "worker/envs/trial.h"

namespace eligo::cli {

SweepTrials::SweepTrials(const Grid& grid, const v1::Platform& here) : grid_(grid) {
  for (size_t run = 0; run < grid.runs(); run += grid.seeds) {  // Those with the trial's seed.
    Admit(run, grid.CellOf(run).trial, here);
  }
}

void SweepTrials::TryOtherSeeds(const v1::Platform& here, const EnvAccess& access) {
  std::set<std::pair<std::string_view, uint64_t>> tried;
  for (size_t run = 0; run < grid_.runs() && !interrupted; ++run) {
    const Grid::Cell& cell = grid_.CellOf(run);
    if (run % grid_.seeds == 0 || cell.trial.step_hashes().empty() ||
        !tried.emplace(cell.trial_key, grid_.SeedOf(run)).second) {
      continue;
    }
    const JobInput job = grid_.JobOf(run);
    const auto environment =
        TryEnvironment(AtLastStage(job.spec), FactoryWith(access, job.files[kCodeFile]));
    if (environment.ok()) Admit(run, environment->trial, here);
  }
}

std::string_view SweepTrials::Admit(size_t run, const v1::Trial& trial,
                                    const v1::Platform& platform) {
  const Grid::Cell& cell = grid_.CellOf(run);
  const std::scoped_lock lock(mutex_);
  if (const std::string& code = trial.code_sha256(); !code.empty()) {
    const std::string& expected =
        cell.trial.code_sha256().empty()
            ? code_.emplace(NameOf(cell.job.spec.env()), code).first->second
            : cell.trial.code_sha256();
    if (code != expected) return "has other code";
  }
  if (trial.step_hashes().empty() || !trial.inexact_reason().empty()) return "";
  const auto [first, added] = trials_.try_emplace(
      {cell.trial_key, grid_.SeedOf(run), platform.libraries(), platform.instruction_set()}, trial);
  return ShowOtherEpisodes(trial, first->second) ? "gives other episodes" : "";
}

std::string_view SweepTrials::Admit(size_t run, const std::filesystem::path& folder) {
  if (grid_.CellOf(run).job.spec.env().has_builtin()) return "";
  const std::optional<Checkpoint> checkpoint = RunFolder(folder).Newest();
  if (!checkpoint) return "";
  return Admit(run, checkpoint->header.blueprint().trial(), checkpoint->header.platform());
}

absl::Status SweepTrials::AdmitStoredRuns(const Board& board) {
  for (size_t run = 0; run < grid_.runs(); ++run) {
    const std::string_view difference = Admit(run, board.PathOf(run));
    if (!difference.empty()) return EnvironmentChanged(difference, board);
  }
  return absl::OkStatus();
}

absl::Status EnvironmentChanged(std::string_view difference, const Board& board) {
  return absl::FailedPreconditionError(absl::StrCat(
      "the environment ", difference, " than it did for the runs in ", board.path().string(),
      ", as when a package, a data file or the workers' copy has changed; undo that to go on with "
      "them, or name a new folder with --out"));
}

}  // namespace eligo::cli
