#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "worker/backends/backend.h"
#include "worker/model/graph.h"

namespace eligo {

// Where each carried trace lies in one environment's row of Backend::SaveTraces. A trace has its
// parameter's shape and order.
struct TraceLayout {
  TraceLayout(const Graph& graph, const BackendConfig& config);

  // By slot and head: the offset, or kNone if that head keeps no trace of the parameter. With equal
  // decay, both heads of a shared parameter have the same offset, and that trace is the sum of the
  // two.
  std::vector<std::array<int64_t, kHeads>> offsets;
  int64_t size = 0;
};

}  // namespace eligo
