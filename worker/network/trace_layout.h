#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

#include "worker/model/graph.h"

namespace eligo {

// Where each carried trace lies in one environment's row of Traces::Save. A trace has its
// parameter's shape and order.
struct TraceLayout {
  TraceLayout() = default;  // Of no traces.
  TraceLayout(const Graph& graph, bool carried, bool equal_decay);

  // How many traces a parameter has: 0, 1 or 2.
  int Count(int entry) const {
    const auto [actor, critic] = offsets[entry];
    return (actor != kNone ? 1 : 0) + (critic != kNone && critic != actor ? 1 : 0);
  }

  bool carried = false;  // Otherwise they end with each rollout, and nothing is stored.
  // Both heads decay alike, so a parameter that they share needs one trace for the two.
  bool equal_decay = false;

  // By entry and head: the offset, or kNone if that head keeps no trace of the parameter. With
  // equal decay, both heads of a shared parameter have the same offset, and that trace is the sum
  // of the two.
  std::vector<std::array<int64_t, kHeads>> offsets;
  // By MinGru node, the offset of the derivative of its state by its weight, which that by its bias
  // follows. They have those tensors' shapes, since each row moves one unit only.
  std::map<int, int64_t> sensitivities;
  int64_t size = 0;
};

}  // namespace eligo
