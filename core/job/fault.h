#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_cat.h"

namespace eligo {

inline constexpr std::string_view kFieldPayload = "eligo/field";

// An error in the field at that path of a job, which FaultyField finds again.
template <typename... Words>
absl::Status Fault(std::string_view path, const Words&... words) {
  absl::Status status =
      absl::InvalidArgumentError(absl::StrCat(path.empty() ? "the job" : path, " ", words...));
  status.SetPayload(kFieldPayload, absl::Cord(path));
  return status;
}

}  // namespace eligo
