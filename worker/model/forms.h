// The three ways to write a model, reduced to one.
#pragma once

#include <cstdint>

#include "absl/status/statusor.h"
#include "eligo/v1/model.pb.h"
#include "worker/model/model_inputs.h"

namespace eligo {

// The most nodes that a model may declare, inputs that a node may take, and results that a model's
// splits may give together.
inline constexpr int kMaxNodes = 4096;

// The resolved model as a graph that includes its output layers: `actor` has `actor_size` values
// and `critic` one, unless the user's own graph without output layers gets that wrong. With
// `deep_critic`, the algorithm adds hidden layers to the critic itself.
absl::StatusOr<v1::GraphSpec> ExpandModel(const v1::ModelSpec& model, int32_t actor_size,
                                          const ModelInputs& inputs = {}, bool deep_critic = false);

}  // namespace eligo
