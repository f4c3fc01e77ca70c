#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/base/folder_lock.h"
#include "server/events/job_store.h"
#include "server/store/curve_files.h"
#include "server/store/run_folder.h"

namespace eligo {

// The store of `train`: one job, whose run folder is all that is kept of it. It holds the folder's
// lock.
class LocalRun final : public JobStore {
 public:
  // Starts a run in a folder that is new or empty.
  static absl::StatusOr<std::unique_ptr<LocalRun>> Create(const std::filesystem::path& path,
                                                          const v1::JobSpec& spec,
                                                          const JobFiles& files);

  // Goes on with a run. Fails, changing nothing, if the job differs in more than it may. With a
  // `trial` of the environment as it is now, its code may have been edited.
  static absl::StatusOr<std::unique_ptr<LocalRun>> Resume(const std::filesystem::path& path,
                                                          const v1::JobSpec& spec,
                                                          const v1::Trial* trial = nullptr,
                                                          std::string_view code = {});

  // How the job stood when the run was opened.
  const event::JobAdded& job() const { return job_; }

  // Once the folder has been removed or moved, its name may be another run's. Write through this.
  const FolderLock& lock() const { return lock_; }

  // The last status that was recorded, and all other events since the last call.
  v1::Job Status() const;
  std::vector<v1::JobEvent> TakeNews();

  absl::StatusOr<StoredJob> Load(const std::string& job_id) override;
  absl::StatusOr<std::string> WriteCheckpoint(const std::string& job_id,
                                              const Checkpoint& checkpoint) override;
  // A fault in writing the curves is only news: training need not wait for it.
  absl::Status Record(const v1::Job& job, std::span<const v1::JobEvent> events) override;

 private:
  LocalRun(FolderLock lock, const v1::JobSpec& spec);

  // Writes the job's files, and opens its curves where it goes on.
  absl::Status Begin(std::string_view code, int64_t updates, double seconds);
  absl::StatusOr<StoredJob> LoadAs(const v1::JobSpec& spec) const;

  FolderLock lock_;
  v1::JobSpec spec_;
  event::JobAdded job_;
  std::optional<StoredJob> loaded_;  // By Resume, for the first Load.
  CurveFiles curves_;
  bool curves_failed_ = false;

  mutable std::mutex mutex_;
  v1::Job status_;
  std::vector<v1::JobEvent> news_;
};

}  // namespace eligo
