#include "worker/backends/trace_layout.h"

namespace eligo {

TraceLayout::TraceLayout(const Graph& graph, const BackendConfig& config)
    : offsets(graph.gradient.slots(), {kNone, kNone}) {
  if (!config.carry_traces) return;
  std::vector<std::array<bool, kHeads>> reached(offsets.size());
  for (const Node& node : graph.nodes) {
    for (const int slot : {node.weight, node.bias}) {
      if (slot == kNone || graph.gradient[slot].unset) continue;
      for (const Head head : {kActor, kCritic}) reached[slot][head] |= node.feeds[head];
    }
  }
  for (int slot = 0; slot < graph.gradient.slots(); ++slot) {
    for (const Head head : {kActor, kCritic}) {
      if (!reached[slot][head]) continue;
      if (head == kCritic && config.equal_decay && reached[slot][kActor]) {
        offsets[slot][kCritic] = offsets[slot][kActor];
      } else {
        offsets[slot][head] = size;
        size += graph.gradient.size(slot);
      }
    }
  }
}

}  // namespace eligo
