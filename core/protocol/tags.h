#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/job/wording.h"

namespace eligo {

// For a job's tags, or a filter's.
inline absl::Status CheckTags(const auto& tags) {
  constexpr int kMaxTags = 32;
  constexpr size_t kMaxTagBytes = 128;
  if (std::ssize(tags) > kMaxTags) {
    return absl::InvalidArgumentError(absl::StrCat("the limit is ", kMaxTags, " tags"));
  }
  for (const std::string& tag : tags) {
    if (tag.empty() || Printable(tag, kMaxTagBytes) != tag || absl::StrContains(tag, '\n')) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the tag ", Quoted(tag), " is not one line of UTF-8, of 1 to ", kMaxTagBytes, " bytes"));
    }
  }
  return absl::OkStatus();
}

}  // namespace eligo
