#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "cli/narrator.h"
#include "cli/sweep/grid.h"
#include "core/base/folder_lock.h"

namespace eligo::cli {

// A sweep's folder, whose lock it holds, and how each of the runs stands. Thread-safe.
class Board {
 public:
  // The folder must be new, empty or a sweep's. An empty path is the default one.
  static absl::StatusOr<std::unique_ptr<Board>> Open(const Grid& grid, std::filesystem::path path,
                                                     Narrator& narrator);

  const std::filesystem::path& path() const { return lock_.path(); }
  // Drawn when the folder was made.
  const std::string& id() const { return id_; }
  std::filesystem::path PathOf(size_t run) const { return path() / grid_.FolderOf(run); }

  // Those that have not succeeded. Ones that failed get another try.
  std::vector<size_t> RunsToDo() const;
  v1::Job StatusOf(size_t run) const;

  void Update(size_t run, const v1::Job& status);
  // Once the run's folder is complete. If the run succeeded, it is never repeated.
  void Finish(size_t run, const v1::Job& status);
  void Fail(size_t run, const absl::Status& fault);

  void Note(std::string_view text);
  // Redraws the bar. Returns whether the sweep should go on.
  bool Show();

 private:
  Board(const Grid& grid, FolderLock lock, Narrator& narrator)
      : grid_(grid), lock_(std::move(lock)), narrator_(narrator), statuses_(grid.runs()) {}

  const Grid& grid_;
  const FolderLock lock_;
  std::string id_;
  mutable std::mutex mutex_;
  Narrator& narrator_;
  std::vector<v1::Job> statuses_;
  std::map<size_t, double> under_way_;  // How far each has come, from 0 to 1.
  size_t finished_ = 0;
  size_t finished_before_ = 0;
  size_t failed_ = 0;
  absl::Time begun_;
};

}  // namespace eligo::cli
