#pragma once

#include <algorithm>

#include "eligo/v1/model.pb.h"

namespace eligo {

// Of those that the model declares.
template <typename Predicate>
bool AnyNode(const v1::ModelSpec& model, const Predicate& predicate) {
  const auto any = [&](const auto& nodes) { return std::ranges::any_of(nodes, predicate); };
  const v1::LayersSpec& layers = model.layers();
  return any(layers.shared()) || any(layers.actor()) || any(layers.critic()) ||
         any(model.graph().nodes());
}

// Whether it has a layer that keeps a state from one step to the next.
inline bool IsRecurrent(const v1::ModelSpec& model) {
  return AnyNode(model, &v1::Node::has_min_gru);
}

}  // namespace eligo
