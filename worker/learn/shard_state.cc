#include "worker/learn/shard_state.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "core/status_macros.h"
#include "worker/backends/trace_layout.h"
#include "worker/learn/kernels.h"

namespace eligo {
namespace {

constexpr uint32_t kVersion = 1;

struct Header {
  uint32_t checksum = 0;  // Of every byte after it.
  uint32_t version = kVersion;
  ShardIdentity identity;
  uint64_t clock = 0;
};

uint32_t Checksum(const Buffer& buffer) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(buffer.bytes().substr(sizeof(uint32_t))));
}

size_t TracesOffset(const ShardIdentity& identity) {
  return sizeof(Header) + identity.envs * sizeof(EpisodeProgress);
}

size_t TraceBytes(const ShardIdentity& identity) {
  return identity.envs * identity.trace_size * identity.value_bytes;
}

std::string Describe(const ShardIdentity& identity) {
  return absl::StrCat("seed ", identity.seed, " with ", identity.envs, " environments from ",
                      identity.first_env, " and traces of ", identity.trace_size, " values of ",
                      identity.value_bytes, " bytes");
}

bool IsPossible(const EpisodeProgress& episode) {
  return std::isfinite(episode.total_reward) && std::isfinite(episode.discounted_return) &&
         episode.intensity >= 0 && episode.intensity <= 1 && episode.length >= 0 &&
         episode.length < int64_t{1} << 62;
}

}  // namespace

ShardIdentity ShardIdentity::Of(const JobSetup& setup, int index) {
  const uint64_t envs = setup.config.envs;
  return {.seed = setup.spec.seed(),
          .first_env = index * envs,
          .envs = envs,
          .value_bytes = SizeOf(setup.graph.parameters.type()),
          .trace_size = static_cast<uint64_t>(TraceLayout(setup.graph, setup.config).size)};
}

absl::StatusOr<Buffer> EncodeShardState(
    const ShardIdentity& identity, const ShardState& state,
    absl::FunctionRef<absl::Status(std::span<std::byte>)> write_traces) {
  Buffer buffer = Buffer::Uninitialized(TracesOffset(identity) + TraceBytes(identity) +
                                        state.environment.size());
  const std::span<std::byte> bytes = buffer.Mutable<std::byte>();
  const Header header{.identity = identity, .clock = state.clock};
  std::memcpy(bytes.data(), &header, sizeof(header));
  std::ranges::copy(std::as_bytes(state.episodes), &bytes[sizeof(header)]);
  ELIGO_RETURN_IF_ERROR(write_traces(bytes.subspan(TracesOffset(identity), TraceBytes(identity))));
  std::ranges::copy(std::as_bytes(std::span(state.environment)),
                    bytes.last(state.environment.size()).begin());
  const uint32_t checksum = Checksum(buffer);
  std::memcpy(bytes.data(), &checksum, sizeof(checksum));
  return buffer;
}

absl::StatusOr<ShardState> DecodeShardState(const ShardIdentity& identity, const Buffer& buffer) {
  const auto damaged = [](std::string_view why) {
    return absl::DataLossError(absl::StrCat("its saved state is damaged: ", why));
  };
  if (buffer.size() < sizeof(Header)) return damaged("it is too short");
  Header header;
  std::memcpy(&header, buffer.bytes().data(), sizeof(header));
  if (header.checksum != Checksum(buffer)) return damaged("the checksum does not match");
  if (header.version != kVersion) {
    return absl::InvalidArgumentError(absl::StrCat("its saved state has format ", header.version,
                                                   ", and this eligo reads format ", kVersion));
  }
  if (header.identity != identity) {
    return absl::InvalidArgumentError(absl::StrCat("its saved state is for ",
                                                   Describe(header.identity),
                                                   ", but the shard is for ", Describe(identity)));
  }
  const size_t environment_offset = TracesOffset(identity) + TraceBytes(identity);
  if (buffer.size() < environment_offset) return damaged("it is too short");
  const std::span<const std::byte> bytes = buffer.As<std::byte>();
  const ShardState state = {
      .clock = header.clock,
      .episodes = {reinterpret_cast<const EpisodeProgress*>(&bytes[sizeof(Header)]), identity.envs},
      .environment = buffer.bytes().substr(environment_offset),
      .traces = bytes.subspan(TracesOffset(identity), TraceBytes(identity))};
  if (!std::ranges::all_of(state.episodes, IsPossible)) {
    return damaged("an episode's progress is out of range");
  }
  return state;
}

absl::StatusOr<int> RestoreShard(
    const ShardIdentity& identity, const Buffer& saved, CheckedEnvironment& environment,
    const Observations& current, std::span<EpisodeProgress> episodes,
    absl::FunctionRef<absl::Status(std::span<const std::byte>)> take_traces) {
  ELIGO_ASSIGN_OR_RETURN(const ShardState state, DecodeShardState(identity, saved));
  const bool finite = identity.value_bytes == sizeof(float)
                          ? AllFinite(ValuesIn<const float>(state.traces))
                          : AllFinite(ValuesIn<const double>(state.traces));
  if (!finite) return absl::DataLossError("its saved traces are not finite");
  std::vector<uint8_t> abandoned(identity.envs);
  ELIGO_RETURN_IF_ERROR(environment.Restore(state.environment, state.clock, current, abandoned));
  std::ranges::copy(state.episodes, episodes.begin());

  int count = 0;
  std::vector<std::byte> cleared;
  const size_t row = identity.trace_size * identity.value_bytes;
  for (size_t env = 0; env < identity.envs; ++env) {
    if (abandoned[env] == 0) continue;
    if (count++ == 0) cleared.assign(state.traces.begin(), state.traces.end());
    std::fill_n(cleared.begin() + env * row, row, std::byte{0});
    episodes[env] = {};
  }
  ELIGO_RETURN_IF_ERROR(take_traces(count == 0 ? state.traces : cleared));
  return count;
}

}  // namespace eligo
