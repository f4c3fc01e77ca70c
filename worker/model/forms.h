// The three ways to write a model, reduced to one.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"

namespace eligo {

// The most nodes that a model may declare, inputs that a node may take, and results that a model's
// splits may give together.
inline constexpr int kMaxNodes = 4096;

inline constexpr std::string_view kObservationName = "observation";

// The resolved model as a graph that includes its output layers: `actor` has `actor_size` values
// and `critic` one, unless the user's own graph without output layers gets that wrong.
absl::StatusOr<v1::GraphSpec> ExpandModel(const v1::ModelSpec& model, int32_t actor_size);

}  // namespace eligo
