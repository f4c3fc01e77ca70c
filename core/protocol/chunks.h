// Cuts a message's attachments into chunks that gRPC carries well, and joins them again.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "core/base/lack_of_memory.h"
#include "core/protocol/protocol.h"

namespace eligo {

inline constexpr size_t kChunkBytes = size_t{1} << 20;

// The most that one gRPC message may hold: a job, a blueprint and a chunk.
inline constexpr int kMaxFrameBytes = 8 << 20;

// How many bytes of unfinished attachments some streams may hold together. Thread-safe.
class ByteBudget {
 public:
  explicit ByteBudget(uint64_t bytes) : limit_(bytes) {}
  uint64_t limit() const { return limit_; }
  bool TryTake(uint64_t bytes);
  void Return(uint64_t bytes) { taken_ -= bytes; }

 private:
  const uint64_t limit_;
  std::atomic<uint64_t> taken_ = 0;
};

class ChunkCutter {
 public:
  explicit ChunkCutter(std::span<const Buffer> attachments) : rest_(attachments) {}
  // Overwrites `chunk`, and returns whether more follow. There is always a first one.
  bool Next(v1::TensorChunk& chunk);

 private:
  std::span<const Buffer> rest_;
  size_t offset_ = 0;  // In the first of them.
  bool started_ = false;
};

// After an error, only the destructor may be called.
class ChunkJoiner {
 public:
  explicit ChunkJoiner(ByteBudget& budget) : budget_(budget) {}
  ChunkJoiner(const ChunkJoiner&) = delete;
  ~ChunkJoiner() { budget_.Return(taken_); }

  // `first` is whether the chunk came with a message. Returns the attachments once they are whole.
  // Fails with ResourceExhausted, before it allocates, if they would pass the budget. Those that
  // are `spooled` take none of it, but may not be larger.
  absl::StatusOr<std::optional<std::vector<Buffer>>> Add(bool first, const v1::TensorChunk& chunk,
                                                         bool spooled = false);

 private:
  absl::Status Begin(const v1::TensorChunk& chunk, bool spooled);

  ByteBudget& budget_;
  std::vector<Buffer> attachments_;
  uint64_t taken_ = 0;
  uint64_t missing_ = 0;
  size_t index_ = 0;  // Where the next byte goes.
  size_t offset_ = 0;
};

// Calls `write(frame)` for each frame of the envelope until it returns false. `Frame` is
// WorkRequest or WorkResponse.
template <typename Frame, typename Message, typename Write>
bool WriteFrames(Envelope<Message> envelope, Write write) {
  Frame frame;
  *frame.mutable_message() = std::move(envelope.message);
  ChunkCutter cutter(envelope.attachments);
  for (bool more = true; more; frame.clear_message()) {
    more = cutter.Next(*frame.mutable_chunk());
    if (!write(frame)) return false;
  }
  return true;
}

// Calls `read(frame)` until an envelope is whole. Returns nothing once that returns false.
template <typename Frame, typename Message, typename Read>
absl::StatusOr<std::optional<Envelope<Message>>> ReadFrames(ByteBudget& budget, Read read) {
  Envelope<Message> envelope;
  ChunkJoiner joiner(budget);
  for (Frame frame; read(frame);) {
    auto attachments = CatchingLackOfMemory("the receiver", [&] {
      return joiner.Add(frame.has_message(), frame.chunk(), CarriesStates(frame.message()));
    });
    if (!attachments.ok()) return attachments.status();
    if (frame.has_message()) envelope.message = std::move(*frame.mutable_message());
    if (attachments->has_value()) {
      envelope.attachments = **std::move(attachments);
      return envelope;
    }
  }
  return std::nullopt;
}

}  // namespace eligo
