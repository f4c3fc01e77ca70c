#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/events/events.h"

namespace SQLite {
class Database;
}

namespace eligo {

// The queue and every job's history, in SQLite. Thread-safe. A write is synced before it returns,
// and reads do not wait for writes. A fault of the disk is Unavailable, and an unknown job
// NotFound. A job whose status is damaged reads as failed, and other damage is DataLoss.
class Database {
 public:
  // Jobs with their numbers, which count up in the order of submission.
  using Page = std::vector<std::pair<int64_t, v1::Job>>;
  using Counts = std::map<v1::JobState, int64_t>;

  // Fails if a newer eligo wrote the file, or if it is missing or empty and may not be new.
  static absl::StatusOr<std::unique_ptr<Database>> Open(const std::filesystem::path& path,
                                                        bool may_be_new = true);
  ~Database();

  // Whether the path no longer leads to the open file.
  bool HasMoved() const;

  // An empty request id is none.
  absl::Status Insert(const v1::Job& job, const v1::JobSpec& spec, const std::string& request_id);
  // FailedPrecondition if the job is over or being cancelled, unless the desired state is to cancel
  // it again.
  absl::Status SetDesiredState(const std::string& job_id, DesiredState desired);
  absl::Status Record(const v1::Job& job, std::span<const v1::JobEvent> events);
  // FailedPrecondition unless the job is over.
  absl::Status Delete(const std::string& job_id);

  // The id of the job that was submitted with this request id.
  absl::StatusOr<std::optional<std::string>> FindRequest(const std::string& request_id) const;
  absl::StatusOr<v1::Job> Job(const std::string& job_id) const;
  absl::StatusOr<v1::JobSpec> Spec(const std::string& job_id) const;
  // Newest first, from the job of that number down, or from the newest if it is 0.
  absl::StatusOr<Page> List(int64_t from, int count) const;
  // Oldest first. Those that are damaged are failed, and left out.
  absl::StatusOr<std::vector<event::JobAdded>> Unfinished();
  // The next few hundred events.
  absl::StatusOr<std::vector<v1::JobEvent>> Events(const std::string& job_id, int64_t after) const;
  absl::StatusOr<bool> AnyJobStartsFrom(const std::string& sha256) const;
  // From memory.
  Counts CountJobs() const;

 private:
  struct Connection {
    std::mutex mutex;
    std::unique_ptr<SQLite::Database> database;
  };

  Database();

  template <typename Work>
  auto Read(Work work) const;
  // In a transaction, which is committed if the work succeeds.
  template <typename Work>
  absl::Status Write(Work work);
  void Count(v1::JobState state, int change);

  std::filesystem::path path_;
  uint64_t inode_ = 0;
  Connection writer_;
  mutable Connection reader_;
  mutable std::mutex counts_mutex_;
  Counts counts_;
};

}  // namespace eligo
