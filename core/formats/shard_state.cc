#include "core/formats/shard_state.h"

#include <algorithm>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"

namespace eligo {
namespace {

constexpr uint32_t kShardStateVersion = 2;
constexpr size_t kSectionAlignment = 8;

struct Preamble {
  uint32_t checksum = 0;
  uint32_t version = kShardStateVersion;
  uint32_t header_size = 0;
};

struct Version1Header {
  static constexpr size_t kEpisodeBytes = 32;

  uint32_t checksum = 0;
  uint32_t version = 1;
  ShardIdentity identity;
  uint64_t trace_size = 0;  // Of one environment, in values.
  uint64_t clock = 0;
};

uint32_t ChecksumOf(const Buffer& buffer) {
  return Crc32c(buffer.bytes().substr(sizeof(uint32_t)));
}

template <typename T>
absl::StatusOr<T> ReadFront(std::string_view bytes) {
  if (bytes.size() < sizeof(T)) return absl::DataLossError("it is too short");
  T front;
  bytes.copy(reinterpret_cast<char*>(&front), sizeof(T));
  return front;
}

absl::StatusOr<ShardState> DecodeVersion1(std::string_view bytes) {
  ELIGO_ASSIGN_OR_RETURN(const auto header, ReadFront<Version1Header>(bytes));
  bytes.remove_prefix(sizeof(header));
  const double envs = header.identity.envs;  // So that no product overflows.
  const double episodes = envs * Version1Header::kEpisodeBytes;
  const double traces = envs * header.trace_size * header.identity.value_bytes;
  if (episodes + traces > bytes.size()) return absl::DataLossError("it is too short");
  SectionIndex index;
  AddSection(kEpisodesSection, episodes, index);
  AddSection(kTracesSection, traces, index);
  AddSection(kEnvironmentSection, bytes.size() - episodes - traces, index);
  ELIGO_ASSIGN_OR_RETURN(Sections sections, Sections::Cut(index, bytes));
  return ShardState{header.identity, header.clock, std::move(sections)};
}

absl::StatusOr<ShardState> DecodeVersion2(std::string_view bytes, size_t header_size) {
  const size_t body = PaddedTo(kSectionAlignment, sizeof(Preamble) + header_size);
  v1::ShardStateHeader header;
  if (body > bytes.size() || !header.ParseFromString(bytes.substr(sizeof(Preamble), header_size))) {
    return absl::DataLossError("its header cannot be read");
  }
  ELIGO_ASSIGN_OR_RETURN(Sections sections,
                         Sections::Cut(header.sections(), bytes.substr(body), kSectionAlignment));
  return ShardState{{header.seed(), header.first_env(), header.envs(), header.value_bytes()},
                    header.clock(),
                    std::move(sections)};
}

}  // namespace

SectionWriter SectionWriter::Copying(std::string_view name, std::span<const std::byte> bytes) {
  return {name, bytes.size(), [bytes](std::span<std::byte> place) {
            std::ranges::copy(bytes, place.begin());
            return absl::OkStatus();
          }};
}

absl::StatusOr<Buffer> EncodeShardState(const ShardIdentity& identity, uint64_t clock,
                                        std::span<const SectionWriter> sections, Spool* spool) {
  v1::ShardStateHeader header;
  header.set_seed(identity.seed);
  header.set_first_env(identity.first_env);
  header.set_envs(identity.envs);
  header.set_value_bytes(identity.value_bytes);
  header.set_clock(clock);
  size_t size = 0;
  for (const SectionWriter& section : sections) {
    AddSection(section.name, section.size, *header.mutable_sections());
    size += PaddedTo(kSectionAlignment, section.size);
  }
  const Preamble preamble = {.header_size = static_cast<uint32_t>(header.ByteSizeLong())};
  const size_t body = PaddedTo(kSectionAlignment, sizeof(preamble) + preamble.header_size);

  Buffer buffer = spool != nullptr ? spool->Zeros(body + size) : Buffer::Zeros(body + size);
  std::span<std::byte> bytes = buffer.Mutable<std::byte>();
  std::memcpy(bytes.data(), &preamble, sizeof(preamble));
  header.SerializeWithCachedSizesToArray(buffer.Mutable<uint8_t>().data() + sizeof(preamble));
  bytes = bytes.subspan(body);
  for (const SectionWriter& section : sections) {
    ELIGO_RETURN_IF_ERROR(section.write(bytes.first(section.size)));
    bytes = bytes.subspan(PaddedTo(kSectionAlignment, section.size));
  }
  const uint32_t checksum = ChecksumOf(buffer);
  buffer.Mutable<uint32_t>()[0] = checksum;
  return buffer;
}

absl::StatusOr<ShardState> DecodeShardState(const Buffer& buffer) {
  ELIGO_ASSIGN_OR_RETURN(const auto preamble, ReadFront<Preamble>(buffer.bytes()));
  if (preamble.checksum != ChecksumOf(buffer)) {
    return absl::DataLossError("the checksum does not match");
  }
  if (preamble.version == 1) return DecodeVersion1(buffer.bytes());
  if (preamble.version == 2) return DecodeVersion2(buffer.bytes(), preamble.header_size);
  return absl::FailedPreconditionError(absl::StrCat("it has format ", preamble.version,
                                                    ", and this eligo reads up to ",
                                                    kShardStateVersion, "; upgrade eligo"));
}

}  // namespace eligo
