#include "worker/envs/saved_state.h"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"

namespace eligo {
namespace {

static_assert(std::endian::native == std::endian::little,
              "States move between machines as they are");

std::string Checksum(std::string_view owner, std::string_view body) {
  const auto sum = static_cast<uint32_t>(absl::ExtendCrc32c(absl::ComputeCrc32c(owner), body));
  const auto bytes = std::bit_cast<std::array<char, sizeof sum>>(sum);
  return {bytes.begin(), bytes.end()};
}

}  // namespace

size_t PackedSize(size_t bytes) { return bytes + sizeof(uint32_t); }

std::string PackState(std::string_view owner,
                      std::initializer_list<std::span<const std::byte>> arrays) {
  std::string state;
  for (const auto array : arrays) {
    state.append(reinterpret_cast<const char*>(array.data()), array.size());
  }
  state += Checksum(owner, state);
  return state;
}

absl::Status UnpackState(std::string_view state, std::string_view owner,
                         std::initializer_list<std::span<std::byte>> arrays) {
  size_t bytes = 0;
  for (const auto array : arrays) bytes += array.size();
  if (state.size() != PackedSize(bytes) ||
      state.substr(bytes) != Checksum(owner, state.substr(0, bytes))) {
    return absl::DataLossError(
        absl::StrCat("the saved environments are damaged, or are not those of ", owner));
  }
  for (const auto array : arrays) {
    std::memcpy(array.data(), state.data(), array.size());
    state.remove_prefix(array.size());
  }
  return absl::OkStatus();
}

}  // namespace eligo
