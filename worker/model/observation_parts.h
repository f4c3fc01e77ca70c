// The parts of a Dict or Tuple observation, which a model names as "observation:KEY".
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "core/tensor/manifest.h"
#include "eligo/v1/task.pb.h"

namespace eligo {

inline constexpr std::string_view kObservationName = "observation";

struct ObservationPart {
  int64_t end() const { return start + ElementCount(shape); }
  bool Overlaps(int64_t first, int64_t last) const { return first < end() && start < last; }
  // As a node's input.
  std::string name() const;

  std::string key;    // Those of nested parts are joined by dots. Empty for the whole.
  int64_t start = 0;  // In one frame of the flattened observation.
  Shape shape;        // Without any history.
  bool has_parts = false;
  bool real = true;  // Of floating-point numbers.
  bool image = false;
  bool bytes = false;  // Of flags, or of integers of 8 bits.
};

// Fails, naming the keys that there are.
absl::StatusOr<ObservationPart> FindObservationPart(const v1::Task& task, std::string_view key);

// Those that have values and no parts themselves, in order. That may be the whole observation.
std::vector<ObservationPart> ObservationArrays(const v1::Task& task);

// How many frames `env.history` stacks, or 1.
int64_t CountFrames(const v1::Task& task);

}  // namespace eligo
