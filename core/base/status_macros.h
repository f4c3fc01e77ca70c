// Early returns for absl::Status and absl::StatusOr.
#pragma once

#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#define ELIGO_RETURN_IF_ERROR(expression)                               \
  do {                                                                  \
    if (absl::Status eligo_status = (expression); !eligo_status.ok()) { \
      return eligo_status;                                              \
    }                                                                   \
  } while (false)

// ELIGO_ASSIGN_OR_RETURN(const Graph graph, BuildGraph(spec));
#define ELIGO_ASSIGN_OR_RETURN(target, ...) \
  ELIGO_ASSIGN_OR_RETURN_AS(ELIGO_JOIN(eligo_result_, __LINE__), target, __VA_ARGS__)

// NOLINTBEGIN(bugprone-macro-parentheses): these arguments are names and declarations.
#define ELIGO_ASSIGN_OR_RETURN_AS(result, target, ...) \
  auto result = (__VA_ARGS__);                         \
  if (!result.ok()) return std::move(result).status(); \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define ELIGO_JOIN(a, b) ELIGO_JOIN_EXPANDED(a, b)
#define ELIGO_JOIN_EXPANDED(a, b) a##b

namespace eligo {

// The same status, with "where: " before its message.
inline absl::Status Annotate(const absl::Status& status, std::string_view where) {
  return status.ok() ? status
                     : absl::Status(status.code(), absl::StrCat(where, ": ", status.message()));
}

}  // namespace eligo
