#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace eligo {

// One `--vary FIELD=[A,B]`.
struct Variation {
  struct Value {
    std::string text;  // As `--set` takes it for that field.
    std::string json;
  };

  std::string field;
  std::vector<Value> values;  // At least one.
};

// Whether the job has such a field, and takes these values, is for ParseJob to say.
absl::StatusOr<Variation> ParseVariation(std::string_view flag);

}  // namespace eligo
