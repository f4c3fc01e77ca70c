// What a shard saves. In every version of the format, it begins with
//
//   CRC-32C of all after it: uint32   version: uint32
//
// In version 2 there follow the header's size as a uint32, a ShardStateHeader, and the sections
// that it lists, each at a multiple of 8 bytes. Version 1 has a fixed header, and then the sections
// "episodes", "traces" and "environment". Numbers are little-endian.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/base/buffer.h"
#include "core/base/spool.h"
#include "core/formats/sections.h"

namespace eligo {

inline constexpr std::string_view kEpisodesSection = "episodes";
inline constexpr std::string_view kEnvironmentSection = "environment";
inline constexpr std::string_view kTracesSection = "traces";
inline constexpr std::string_view kStatesSection = "states";  // Only of a recurrent model.
inline constexpr std::string_view kStageSection = "stage";    // Only under a curriculum.
inline constexpr std::string_view kGameSection = "game";      // A GameState.

// What must be the same for a state to be taken up.
struct ShardIdentity {
  uint64_t seed = 0;
  uint64_t first_env = 0;
  uint64_t envs = 0;
  uint64_t value_bytes = 0;

  bool operator==(const ShardIdentity&) const = default;
};

// A section that is written in place, since it may be large.
struct SectionWriter {
  // The bytes must outlive the writer.
  static SectionWriter Copying(std::string_view name, std::span<const std::byte> bytes);

  std::string_view name;
  size_t size = 0;
  std::function<absl::Status(std::span<std::byte>)> write;
};

absl::StatusOr<Buffer> EncodeShardState(const ShardIdentity& identity, uint64_t clock,
                                        std::span<const SectionWriter> sections,
                                        Spool* spool = nullptr);

struct ShardState {
  ShardIdentity identity;
  uint64_t clock = 0;  // How many steps each environment has taken.
  Sections sections;   // Within the buffer, and aligned for float64 if they hold numbers.
};

// Fails with DataLoss if the bytes are damaged, and with FailedPrecondition if a newer eligo wrote
// them.
absl::StatusOr<ShardState> DecodeShardState(const Buffer& buffer);

template <typename T>
std::span<const T> ValuesIn(std::string_view section) {
  return {reinterpret_cast<const T*>(section.data()), section.size() / sizeof(T)};
}

}  // namespace eligo
