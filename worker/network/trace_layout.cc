#include "worker/network/trace_layout.h"

namespace eligo {

TraceLayout::TraceLayout(const Graph& graph, bool carried, bool equal_decay)
    : carried(carried),
      equal_decay(equal_decay),
      offsets(graph.gradient.entries(), {kNone, kNone}) {
  if (!carried) return;
  std::vector<std::array<bool, kHeads>> reached(offsets.size());
  for (const Node& node : graph.nodes) {
    for (const int entry : {node.weight, node.bias}) {
      if (entry == kNone || graph.gradient[entry].unset) continue;
      for (const Head head : {kActor, kCritic}) reached[entry][head] |= node.feeds[head];
    }
  }
  for (int entry = 0; entry < graph.gradient.entries(); ++entry) {
    for (const Head head : {kActor, kCritic}) {
      if (!reached[entry][head]) continue;
      if (head == kCritic && equal_decay && reached[entry][kActor]) {
        offsets[entry][kCritic] = offsets[entry][kActor];
      } else {
        offsets[entry][head] = size;
        size += graph.gradient.size(entry);
      }
    }
  }
  for (const int node : graph.recurrent) {
    const Node& gates = graph.GatesOf(node);
    if (graph.MinGruAt(node).below_another || graph.gradient[gates.weight].unset) continue;
    sensitivities[node] = size;
    size += graph.gradient.size(gates.weight) + graph.gradient.size(gates.bias);
  }
}

}  // namespace eligo
