#pragma once

#include <string>

#include "eligo/v1/task.pb.h"

namespace eligo {

// The reals of a task's action, whether or not it has choices too. Empty if it has none.
inline const v1::ContinuousActions& ContinuousOf(const v1::Task& task) {
  return task.has_continuous() ? task.continuous() : task.mixed_continuous();
}

inline bool HasParts(const v1::Space& space) { return space.has_dict() || space.has_tuple(); }

// Calls `visit` with the key and the space of each part of a dict or a tuple.
template <typename Visit>
void ForEachPart(const v1::Space& space, const Visit& visit) {
  for (const auto& part : space.dict().parts()) visit(part.name(), part.space());
  for (int i = 0; i < space.tuple().parts_size(); ++i) {
    visit(std::to_string(i), space.tuple().parts(i));
  }
}

}  // namespace eligo
