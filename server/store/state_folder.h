#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <string>

#include "core/base/folder_lock.h"
#include "core/base/thread_pool.h"
#include "server/events/job_store.h"
#include "server/store/database.h"
#include "server/store/disk_reserve.h"
#include "server/store/job_log.h"
#include "server/store/run_folder.h"

namespace eligo {

// All that a server keeps (docs/service.md). It holds the folder's lock.
//
//   eligo.db         the queue and the history
//   .eligo.reserve   room for the database, once the disk is full
//   jobs/ID/         each job's checkpoints, policies and logs, and a hard link to its code
//   uploads/SHA256   the files that jobs start from; those of other users than the administrator
//                    end in .NAME, so that knowing a hash gives nobody another's file
//
// Paths are made only of ids that the database knows, checked hashes and users' names, never of a
// caller's text.
class StateFolder final : public JobStore {
 public:
  static absl::StatusOr<std::unique_ptr<StateFolder>> Open(const std::filesystem::path& path);

  Database& database() { return *database_; }
  RunFolder Run(const v1::Job& job) const { return Run(job.job_id()); }

  // Fails unless the files that the job names have been uploaded.
  absl::Status Insert(const v1::Job& job, const v1::JobSpec& spec, const std::string& request_id);
  // As the database's, and they work on a full disk.
  absl::Status SetDesiredState(const std::string& job_id, DesiredState desired);
  absl::Status Delete(const std::string& job_id);

  // Stores the pieces that `next` gives until it returns an empty one, and returns their SHA-256.
  absl::StatusOr<std::string> Upload(const std::string& owner,
                                     const std::function<absl::StatusOr<std::string>()>& next);
  // Fails, naming the job's field, unless that file has been uploaded.
  absl::StatusOr<std::filesystem::path> FindUpload(const std::string& owner, std::string_view field,
                                                   const std::string& sha256) const;
  // Removes the uploads of over a day ago that no job names. Fails if the newer ones that none
  // names take too much room. No job may be inserted meanwhile.
  absl::Status SweepUploads();

  // Returns at once. The text is dropped if there is no such job, or the disk does not take it.
  void AppendLog(const std::string& job_id, std::string printed);
  // It sees all that was appended before.
  absl::StatusOr<JobLog::Piece> ReadLog(const v1::Job& job, int64_t offset);

  absl::StatusOr<StoredJob> Load(const std::string& job_id) override;
  absl::StatusOr<std::string> WriteCheckpoint(const std::string& job_id,
                                              const Checkpoint& checkpoint) override;
  absl::Status Record(const v1::Job& job, std::span<const v1::JobEvent> events) override;

 private:
  StateFolder(const std::filesystem::path& path, FolderLock lock)
      : path_(path), lock_(std::move(lock)), reserve_(path / ".eligo.reserve") {}

  // Fails once the folder or its database has been removed: what was written then would be lost.
  absl::Status CheckInPlace() const;

  RunFolder Run(const std::string& job_id) const { return RunFolder(path_ / "jobs" / job_id); }
  std::filesystem::path uploads() const { return path_ / "uploads"; }

  std::filesystem::path path_;
  FolderLock lock_;
  DiskReserve reserve_;
  std::unique_ptr<Database> database_;
  std::mutex removing_;  // A job's files, while none is added to its log.
  std::atomic<size_t> unwritten_log_bytes_ = 0;
  ThreadLane logs_;
};

}  // namespace eligo
