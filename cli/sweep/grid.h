// A sweep's runs: every combination of the varied fields, on every seed (docs/sweeps.md).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/job_input.h"
#include "cli/service_commands.h"
#include "cli/sweep/sweep_file.h"
#include "core/job/job_file.h"
#include "core/job/variation.h"

namespace eligo::cli {

struct Grid {
  struct Cell {
    std::vector<size_t> values;  // For each variation, which one.
    JobInput job;                // With the first seed.
    v1::JobSpec given;           // What the job was before it got its defaults.
    std::string trial_key;       // All that its trial depends on, but for the seed.
    v1::Trial trial;             // Of its environment here. Empty if it cannot be made here.
    // Of the settings and the code, so that no other job's run is taken for this one's.
    std::string hash;
  };

  // Runs are counted cell by cell.
  size_t runs() const { return cells.size() * seeds; }
  const Cell& CellOf(size_t run) const { return cells[run / seeds]; }
  uint64_t SeedOf(size_t run) const { return CellOf(run).job.spec.seed() + run % seeds; }
  JobInput JobOf(size_t run) const;
  std::string FolderOf(size_t run) const;
  // The sweep's own, unless another is named.
  std::filesystem::path DefaultFolder() const;
  std::vector<Setting> SettingsOf(const Cell& cell) const;
  // As "ppo.gamma=0.9 ppo.epochs=4", or the job's name if nothing varies.
  std::string Describe(const Cell& cell) const;

  std::vector<Variation> variations;
  std::vector<Cell> cells;
  size_t seeds = 1;
  int64_t most_memory_bytes = 1;  // That one run needs here.
  bool hashes_plugins = true;     // The first sweeps' hashes are without a plugin's code.
  std::vector<std::string> notes;
};

// The cells, as yet without their jobs.
absl::StatusOr<Grid> LayOutGrid(const SweepArguments& arguments);

// The folders that may hold this sweep already: the one that is named, or else those of its name.
std::vector<std::filesystem::path> CandidateFolders(const SweepArguments& arguments,
                                                    const Grid& grid, const JobReader& reader);

// Checks each combination as a job file, with the defaults that the sweep began with.
absl::Status ReadJobs(Grid& grid, JobReader& reader, const SweepFile& sweep);

// Checks the rest, as `train` does before it starts, and gives the cells their hashes. Without a
// worker, the runs are for a service: what only this machine lacks is then a note.
absl::Status CheckGrid(Grid& grid, const std::string& device, const EnvAccess& access,
                       const WorkerOptions* worker);

}  // namespace eligo::cli
