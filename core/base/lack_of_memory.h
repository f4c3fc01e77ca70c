#pragma once

#include <new>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace eligo {

// Returns what the work does, or ResourceExhausted if an allocation fails. `who` is as "the
// worker".
template <typename Work>
auto CatchingLackOfMemory(std::string_view who, const Work& work) -> decltype(work()) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError(absl::StrCat(who, " ran out of memory"));
  }
}

}  // namespace eligo
