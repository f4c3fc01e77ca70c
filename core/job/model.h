#pragma once

#include <algorithm>

#include "eligo/v1/model.pb.h"

namespace eligo {

// Whether it has a layer that keeps a state from one step to the next.
inline bool IsRecurrent(const v1::ModelSpec& model) {
  const auto any = [](const auto& nodes) {
    return std::ranges::any_of(nodes, &v1::Node::has_min_gru);
  };
  const v1::LayersSpec& layers = model.layers();
  return any(layers.shared()) || any(layers.actor()) || any(layers.critic()) ||
         any(model.graph().nodes());
}

}  // namespace eligo
