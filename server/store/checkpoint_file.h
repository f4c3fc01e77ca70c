// A checkpoint on disk. In every version of the format, a file is
//
//   "ELIGOCKP"   version: uint32   body   CRC-32C of all before it: uint32
//
// so damage is told apart from a newer version. The body is the header's size as a uint32, a
// CheckpointHeader, and the sections that it lists. Version 1 has the same sections, in a fixed
// order and without names. Numbers are little-endian.
#pragma once

#include <filesystem>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/learning/checkpoint.h"

namespace eligo {

// Streams it to a temporary name, syncs and renames.
absl::Status WriteCheckpointFile(const std::filesystem::path& path, const Checkpoint& checkpoint);

// Fails with DataLoss if the file is damaged, and with FailedPrecondition if a newer eligo wrote
// it.
absl::StatusOr<Checkpoint> ParseCheckpoint(std::string_view file);
absl::StatusOr<Checkpoint> ReadCheckpointFile(const std::filesystem::path& path);

}  // namespace eligo
