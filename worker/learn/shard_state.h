// What a shard saves: a header, the episodes in progress, the traces, the environments' own state
// and a checksum of it all, in the machine's byte order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "core/buffer.h"

namespace eligo {

// One environment's episode so far.
struct EpisodeProgress {
  double total_reward = 0;
  double discounted_return = 0;
  double intensity = 1;
  int64_t length = 0;
};

// What must be the same for a state to be taken up.
struct ShardIdentity {
  uint64_t seed = 0;
  uint64_t first_env = 0;
  uint64_t envs = 0;
  uint64_t value_bytes = 0;
  uint64_t trace_size = 0;  // Of one environment, in values.

  bool operator==(const ShardIdentity&) const = default;
};

// Refers to memory that it does not own.
struct ShardState {
  uint64_t clock = 0;
  std::span<const EpisodeProgress> episodes;
  std::string_view environment;
  std::span<const std::byte> traces;  // Aligned for their type.
};

// The traces are large, so `write_traces` puts them in place, and `state.traces` is not read.
absl::StatusOr<Buffer> EncodeShardState(
    const ShardIdentity& identity, const ShardState& state,
    absl::FunctionRef<absl::Status(std::span<std::byte>)> write_traces);

// Fails with DataLoss if the bytes are damaged, and with InvalidArgument if they are another
// shard's. Checking the traces' values and the environments' state is left to the caller.
absl::StatusOr<ShardState> DecodeShardState(const ShardIdentity& identity, const Buffer& buffer);

}  // namespace eligo
