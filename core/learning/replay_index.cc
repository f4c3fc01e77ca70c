#include "core/learning/replay_index.h"

#include <algorithm>
#include <functional>

namespace eligo {
namespace {

constexpr int64_t kLastReplayByte = int64_t{1} << 62;

}  // namespace

int64_t ReplayEnd(const v1::ReplayIndex& index, int shard) {
  return index.pieces().empty() ? 0 : index.pieces().rbegin()->ends(shard);
}

bool IsSound(const v1::ReplayIndex& index, int shards) {
  if (index.pieces().empty()) return std::ranges::all_of(index.begins(), std::logical_not());
  if (index.begins_size() != shards) return false;
  std::vector<int64_t> covered(index.begins().begin(), index.begins().end());
  for (int64_t update = -1; const v1::ReplayIndex::Piece& piece : index.pieces()) {
    if (piece.update() <= update || piece.begins_size() != shards || piece.ends_size() != shards) {
      return false;
    }
    update = piece.update();
    for (int shard = 0; shard < shards; ++shard) {
      const int64_t begin = piece.begins(shard);
      const int64_t end = piece.ends(shard);
      if (begin < 0 || begin > covered[shard] || end < begin || end > kLastReplayByte) return false;
      covered[shard] = std::max(covered[shard], end);
    }
  }
  return std::ranges::equal(covered, index.pieces().rbegin()->ends());
}

absl::StatusOr<StoredReplay> ExtendReplay(const v1::ReplayIndex& stored, int64_t update,
                                          std::span<const ReplayNews> news) {
  absl::Status unsound = absl::InvalidArgumentError("its replay does not follow the stored one");
  const int shards = std::ssize(news);
  StoredReplay replay;
  v1::ReplayIndex::Piece added;
  added.set_update(update);
  for (int shard = 0; shard < shards; ++shard) {
    const auto& [begin, bytes] = news[shard];
    if (begin < 0 || begin > kLastReplayByte) return unsound;
    replay.index.add_begins(begin);
    added.add_begins(std::max(begin, ReplayEnd(stored, shard)));
    added.add_ends(added.begins(shard) + std::ssize(bytes.bytes()));
    replay.unwritten.push_back(bytes);
  }
  for (const v1::ReplayIndex::Piece& piece : stored.pieces()) {
    const bool forgotten =
        std::ranges::equal(piece.ends(), replay.index.begins(), std::less_equal());
    if (!forgotten) *replay.index.add_pieces() = piece;
  }
  if (std::ranges::all_of(replay.unwritten, &Buffer::empty)) {
    replay.unwritten.clear();
  } else {
    *replay.index.add_pieces() = std::move(added);
  }
  if (!IsSound(replay.index, shards)) return unsound;
  return replay;
}

}  // namespace eligo
