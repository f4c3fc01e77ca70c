#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <tuple>

#include "absl/base/thread_annotations.h"
#include "cli/sweep/board.h"
#include "cli/sweep/grid.h"

namespace eligo::cli {

// What trials have shown of a sweep's environments, so that only runs of the same task are ranked.
// Thread-safe.
class SweepTrials {
 public:
  // It begins with the grid's own trials, which ran on that platform. The grid must outlive it.
  SweepTrials(const Grid& grid, const v1::Platform& here);

  // Those have the first seed. This adds one for each of the others, to hold workers' against.
  void TryOtherSeeds(const v1::Platform& here, const EnvAccess& access);

  // Returns how the run's environment differs from those so far, in words that fit "the environment
  // … than". If it does not, they are empty, and it counts among them.
  std::string_view Admit(size_t run, const v1::Trial& trial, const v1::Platform& platform);
  // The same for the trial in a run folder, if that has one.
  std::string_view Admit(size_t run, const std::filesystem::path& folder);

  // Admits the runs that are in the sweep's folder already, or fails.
  absl::Status AdmitStoredRuns(const Board& board);

 private:
  const Grid& grid_;
  std::mutex mutex_;
  // By the environment's name, for those that cannot be made here.
  std::map<std::string, std::string> code_ ABSL_GUARDED_BY(mutex_);
  // By a cell's trial_key, the seed, and the kind of machine, since another may round otherwise.
  std::map<std::tuple<std::string_view, uint64_t, std::string, std::string>, v1::Trial> trials_
      ABSL_GUARDED_BY(mutex_);
};

// For a `difference` between the environment now and that of the folder's runs.
absl::Status EnvironmentChanged(std::string_view difference, const Board& board);

}  // namespace eligo::cli
