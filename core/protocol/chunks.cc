#include "core/protocol/chunks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/spool.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"

namespace eligo {
namespace {

// A gradient and two running statistics for each of the most shards.
constexpr int kMaxAttachments = 3 * 4096;

}  // namespace

bool ByteBudget::TryTake(uint64_t bytes) {
  uint64_t taken = taken_;
  do {
    if (bytes > limit_ - taken) return false;
  } while (!taken_.compare_exchange_weak(taken, taken + bytes));
  return true;
}

bool ChunkCutter::Next(v1::TensorChunk& chunk) {
  chunk.Clear();
  if (!std::exchange(started_, true)) {
    for (const Buffer& attachment : rest_) chunk.add_sizes(attachment.size());
  }
  std::string& data = *chunk.mutable_data();
  for (; !rest_.empty(); rest_ = rest_.subspan(1), offset_ = 0) {
    const std::string_view piece = rest_.front().bytes().substr(offset_, kChunkBytes - data.size());
    data += piece;
    PageOut(piece);
    offset_ += piece.size();
    if (offset_ < rest_.front().size()) return true;
  }
  return false;
}

absl::Status ChunkJoiner::Begin(const v1::TensorChunk& chunk, bool spooled) {
  if (chunk.sizes_size() > kMaxAttachments) {
    return absl::InvalidArgumentError(
        absl::StrCat("a message has more than ", kMaxAttachments, " attachments"));
  }
  uint64_t total = 0;
  bool overflow = false;
  for (const uint64_t size : chunk.sizes()) overflow |= __builtin_add_overflow(total, size, &total);
  if (overflow || total > budget_.limit() || (!spooled && !budget_.TryTake(total))) {
    return absl::ResourceExhaustedError(absl::StrCat(
        "the tensors being received pass the limit of ", FormatBytes(budget_.limit())));
  }
  missing_ = total;
  taken_ = spooled ? 0 : total;
  index_ = offset_ = 0;
  Spool spool;
  for (const uint64_t size : chunk.sizes()) {
    attachments_.push_back(spooled ? spool.Zeros(size) : Buffer::Uninitialized(size));
    PageOut(attachments_.back().bytes());
  }
  return absl::OkStatus();
}

absl::StatusOr<std::optional<std::vector<Buffer>>> ChunkJoiner::Add(bool first,
                                                                    const v1::TensorChunk& chunk,
                                                                    bool spooled) {
  if (first != (missing_ == 0)) {
    return absl::InvalidArgumentError(first ? "a message began before the last one was whole"
                                            : "a chunk belongs to no message");
  }
  if (first) ELIGO_RETURN_IF_ERROR(Begin(chunk, spooled));
  std::string_view data = chunk.data();
  if (data.size() > missing_) {
    return absl::InvalidArgumentError("a chunk holds more than its message's attachments");
  }
  missing_ -= data.size();
  while (!data.empty()) {
    const std::span<char> room = attachments_[index_].Mutable<char>().subspan(offset_);
    const size_t count = std::min(room.size(), data.size());
    std::ranges::copy(data.substr(0, count), room.begin());
    PageOut({room.data(), count});
    data.remove_prefix(count);
    offset_ += count;
    if (count == room.size()) {
      ++index_;
      offset_ = 0;
    }
  }
  if (missing_ > 0) return std::nullopt;
  budget_.Return(std::exchange(taken_, 0));
  return std::exchange(attachments_, {});
}

}  // namespace eligo
