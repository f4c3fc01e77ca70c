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
#include "worker/learn/checked_environment.h"
#include "worker/learn/episode.h"

namespace eligo {

// What must be the same for a state to be taken up.
struct ShardIdentity {
  uint64_t seed = 0;
  uint64_t first_env = 0;
  uint64_t envs = 0;
  uint64_t value_bytes = 0;
  uint64_t trace_size = 0;  // Of one environment, in values.

  static ShardIdentity Of(const JobSetup& setup, int index);
  EnvRange range() const {
    return {seed, static_cast<uint32_t>(first_env), static_cast<int>(envs)};
  }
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

// Decodes and checks all of it. Brings the environments back, writes their `current` observations
// and their `episodes`, and calls `take_traces`. Returns how many episodes had to begin anew, with
// cleared traces.
absl::StatusOr<int> RestoreShard(
    const ShardIdentity& identity, const Buffer& saved, CheckedEnvironment& environment,
    const Observations& current, std::span<EpisodeProgress> episodes,
    absl::FunctionRef<absl::Status(std::span<const std::byte>)> take_traces);

template <typename Real, typename Byte>
std::span<Real> ValuesIn(std::span<Byte> bytes) {
  return {reinterpret_cast<Real*>(bytes.data()), bytes.size() / sizeof(Real)};
}

}  // namespace eligo
