// The parts of a Dict or Tuple observation, which a model names as "observation:KEY".
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "core/tensor/manifest.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

struct ObservationPart {
  std::string key;    // Those of nested parts are joined by dots.
  int64_t start = 0;  // In the flattened observation.
  Shape shape;        // Without any history.
};

// Fails, naming the keys that there are.
absl::StatusOr<ObservationPart> FindObservationPart(const v1::Task& task, std::string_view key);

}  // namespace eligo
