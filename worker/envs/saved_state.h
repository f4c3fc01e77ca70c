// An environment's state as bytes: its arrays one after another, and a checksum.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace eligo {

// `owner` describes whose state this is. It goes into the checksum, and takes no room.
std::string PackState(std::string_view owner,
                      std::initializer_list<std::span<const std::byte>> arrays);

// Fills the arrays, or fails if the state was packed by another owner, has another size or has
// changed since.
absl::Status UnpackState(std::string_view state, std::string_view owner,
                         std::initializer_list<std::span<std::byte>> arrays);

// How long PackState's result is for arrays of so many bytes.
size_t PackedSize(size_t bytes);

}  // namespace eligo
