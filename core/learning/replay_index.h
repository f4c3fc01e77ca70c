// How the coordinator stores the shards' replays, whose bytes mean nothing to it. Each checkpoint
// adds one piece, with only what is new.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "eligo/v1/checkpoint.pb.h"

namespace eligo {

// What a shard gives of its replay when it is saved.
struct ReplayNews {
  int64_t begin = 0;  // The first byte that it has not forgotten.
  Buffer bytes;       // All that follow both that and what is stored.
};

// A checkpoint's replay. Each list is by shard, or empty.
struct StoredReplay {
  v1::ReplayIndex index;
  std::vector<Buffer> unwritten;  // Those of the last piece, if it is new in this checkpoint.
  std::vector<Buffer> whole;      // Only if the checkpoint was loaded to go on from.
};

// Up to where that shard's replay is stored.
int64_t ReplayEnd(const v1::ReplayIndex& index, int shard);

// Whether its pieces are in order, and cover the replays of so many shards without a gap.
bool IsSound(const v1::ReplayIndex& index, int shards);

// The replay of the checkpoint at that update, which names no piece that all shards have forgotten.
// Fails with InvalidArgument unless the news of each shard can follow what is stored.
absl::StatusOr<StoredReplay> ExtendReplay(const v1::ReplayIndex& stored, int64_t update,
                                          std::span<const ReplayNews> news);

}  // namespace eligo
