#include "server/store/replay_files.h"

#include <algorithm>
#include <set>

#include "absl/crc/crc32c.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "core/base/files.h"
#include "core/base/spool.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/run_files.h"
#include "core/job/secrets.h"
#include "core/protocol/footprint.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;
using ReplayPiece = v1::ReplayIndex::Piece;

template <typename T>
std::string_view BytesOfValue(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

absl::crc32c_t ChecksumOfPlaces(const ReplayPiece& piece) {
  absl::crc32c_t checksum{0};
  for (const auto* places : {&piece.begins(), &piece.ends()}) {
    for (const int64_t place : *places)
      checksum = absl::ExtendCrc32c(checksum, BytesOfValue(place));
  }
  return checksum;
}

// Fails unless the file has the size that the index gives it, so that nothing is allocated for an
// index that is wrong.
absl::Status CheckPieceSize(const fs::path& path, const ReplayPiece& piece) {
  double expected = sizeof(uint32_t);
  for (int shard = 0; shard < piece.ends_size(); ++shard) {
    expected += piece.ends(shard) - piece.begins(shard);
  }
  std::error_code error;
  const double size = fs::file_size(path, error);
  if (error == std::errc::no_such_file_or_directory) return absl::DataLossError("it is missing");
  if (error) return absl::UnavailableError(error.message());
  return size == expected ? absl::OkStatus() : absl::DataLossError("it has the wrong size");
}

// Copies to `replay.whole` what each shard has not forgotten of the piece.
absl::Status ReadPiece(const fs::path& path, const ReplayPiece& piece, StoredReplay& replay) {
  ELIGO_ASSIGN_OR_RETURN(const Buffer file, Spool().Read(path));
  std::string_view rest = file.bytes();
  absl::crc32c_t checksum = ChecksumOfPlaces(piece);
  for (int shard = 0; shard < piece.ends_size(); ++shard) {
    const std::string_view own = rest.substr(0, piece.ends(shard) - piece.begins(shard));
    rest.remove_prefix(own.size());
    const std::span<char> whole = replay.whole[shard].Mutable<char>();
    int64_t place = piece.begins(shard) - replay.index.begins(shard);
    ELIGO_RETURN_IF_ERROR(ForEachPiece(own, [&](std::string_view bytes) {
      checksum = absl::ExtendCrc32c(checksum, bytes);
      const int64_t forgotten = std::clamp<int64_t>(-place, 0, std::ssize(bytes));
      const std::string_view kept = bytes.substr(forgotten);
      if (!kept.empty()) {
        PageOut({&whole[place + forgotten], kept.copy(&whole[place + forgotten], kept.size())});
      }
      place += std::ssize(bytes);
      return absl::OkStatus();
    }));
  }
  if (rest == BytesOfValue(static_cast<uint32_t>(checksum))) return absl::OkStatus();
  return absl::DataLossError("its checksum does not match");
}

absl::Status AboutPiece(const absl::Status& status, const ReplayPiece& piece) {
  return Annotate(status,
                  absl::StrCat("the replay's piece ", run_files::ReplayPieceName(piece.update())));
}

}  // namespace

absl::Status CheckRoomForReplay(const fs::path& folder, const v1::JobSpec& spec,
                                const Checkpoint& checkpoint) {
  int64_t needed = spec.rollout().shards() * ReplayBytes(spec, checkpoint.header.blueprint());
  for (const Buffer& stored : checkpoint.replay.whole) needed -= stored.size();
  std::error_code unknown;
  const uintmax_t available = fs::space(folder, unknown).available;
  if (std::cmp_less_equal(needed, available)) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("the replay needs about ", FormatBytes(needed), " of disk, and ",
                   FormatBytes(available), " is free; make room, or lower sac.replay_steps"));
}

absl::Status WriteReplayPiece(const fs::path& folder, const Checkpoint& checkpoint) {
  const StoredReplay& replay = checkpoint.replay;
  if (replay.unwritten.empty()) return absl::OkStatus();
  const ReplayPiece& piece = *replay.index.pieces().rbegin();
  ELIGO_ASSIGN_OR_RETURN(AtomicFile file,
                         AtomicFile::Create(folder, ReadersOf(checkpoint.header.spec())));
  absl::crc32c_t checksum = ChecksumOfPlaces(piece);
  for (const Buffer& own : replay.unwritten) {
    ELIGO_RETURN_IF_ERROR(ForEachPiece(own.bytes(), [&](std::string_view bytes) {
      checksum = absl::ExtendCrc32c(checksum, bytes);
      return file.Write(bytes);
    }));
  }
  ELIGO_RETURN_IF_ERROR(file.Write(BytesOfValue(static_cast<uint32_t>(checksum))));
  return file.Commit(folder / run_files::ReplayPieceName(piece.update()));
}

absl::Status ReadReplay(const fs::path& folder, StoredReplay& replay) {
  const v1::ReplayIndex& index = replay.index;
  const auto path_of = [&](const ReplayPiece& piece) {
    return folder / run_files::ReplayPieceName(piece.update());
  };
  if (index.pieces().empty()) return absl::OkStatus();
  for (const ReplayPiece& piece : index.pieces()) {
    ELIGO_RETURN_IF_ERROR(AboutPiece(CheckPieceSize(path_of(piece), piece), piece));
  }
  Spool spool;
  for (int shard = 0; shard < index.begins_size(); ++shard) {
    replay.whole.push_back(spool.Zeros(ReplayEnd(index, shard) - index.begins(shard)));
  }
  for (const ReplayPiece& piece : index.pieces()) {
    ELIGO_RETURN_IF_ERROR(AboutPiece(ReadPiece(path_of(piece), piece, replay), piece));
  }
  return absl::OkStatus();
}

void RemoveReplayBefore(const fs::path& folder, const Checkpoint& oldest) {
  std::set<int64_t> named;
  for (const ReplayPiece& piece : oldest.replay.index.pieces()) named.insert(piece.update());
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    int64_t update = 0;
    if (file.extension() == run_files::kReplayExtension &&
        absl::SimpleAtoi(file.stem().string(), &update) &&
        update <= oldest.header.tally().updates() && !named.contains(update)) {
      fs::remove(file, ignored);
    }
  }
}

}  // namespace eligo
