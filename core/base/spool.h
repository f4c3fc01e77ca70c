// Keeps large shard states out of a process's memory on their way between shards and checkpoints.
#pragma once

#include <cstddef>
#include <filesystem>
#include <mutex>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/base/buffer.h"

namespace eligo {

// Makes buffers. Past the first few MiB they are mapped from a nameless file in $TMPDIR or
// /var/tmp, and take no memory once they are paged out. If that disk has no room they stay in
// memory, so that a job can still move. Thread-safe. Its buffers may outlive it.
class Spool {
 public:
  Spool() = default;
  Spool(const Spool&) = delete;
  ~Spool();

  // What one of many buffers of that size keeps in memory.
  static size_t ResidentBytes(size_t bytes);

  Buffer Zeros(size_t bytes);
  Buffer CopyOf(std::string_view bytes);
  absl::StatusOr<Buffer> Read(const std::filesystem::path& path);

 private:
  // Empty if there is no room.
  Buffer Map(size_t bytes);

  std::mutex mutex_;
  size_t in_memory_ = 0;
  int file_ = -1;
  size_t file_size_ = 0;
};

// If these bytes are of a spool's file, the process lets go of their pages until the next use.
void PageOut(std::string_view bytes);

// Visits the bytes in pieces of a whole number of MiB, and pages each out afterwards. Stops at the
// first error.
absl::Status ForEachPiece(std::string_view bytes,
                          absl::FunctionRef<absl::Status(std::string_view)> visit);

uint32_t Crc32c(std::string_view bytes);

}  // namespace eligo
