// Errors in a model, which are all InvalidArgument.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "core/job/wording.h"

namespace eligo {

template <typename... Pieces>
absl::Status ModelError(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

template <typename... Pieces>
absl::Status NodeError(std::string_view name, const Pieces&... pieces) {
  return ModelError("node ", Quoted(name), ": ", pieces...);
}

}  // namespace eligo
