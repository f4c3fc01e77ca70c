// The pieces of a run's replay, which lie beside its checkpoints. A piece's file is
//
//   each shard's bytes   CRC-32C: uint32, little-endian
//
// The checksum covers the piece's places in the ReplayIndex, as int64, and then those bytes. So a
// piece is never taken for another.
#pragma once

#include <filesystem>

#include "absl/status/status.h"
#include "core/learning/checkpoint.h"

namespace eligo {

// Fails with FailedPrecondition unless the folder's disk has room for what the job will add to
// the checkpoint's replay.
absl::Status CheckRoomForReplay(const std::filesystem::path& folder, const v1::JobSpec& spec,
                                const Checkpoint& checkpoint);

// Writes the piece that the checkpoint adds, if it adds one.
absl::Status WriteReplayPiece(const std::filesystem::path& folder, const Checkpoint& checkpoint);

// Fills `replay.whole`. Fails with DataLoss, naming the file, if a piece is missing or damaged.
absl::Status ReadReplay(const std::filesystem::path& folder, StoredReplay& replay);

// Removes the pieces that neither this checkpoint nor any later one can name.
void RemoveReplayBefore(const std::filesystem::path& folder, const Checkpoint& oldest);

}  // namespace eligo
