#include "worker/rollout/model_flaws.h"

#include <algorithm>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/job/wording.h"
#include "worker/model/operations.h"
#include "worker/model/soft_model.h"

namespace eligo {
namespace {

// With no weights and no permute on the way.
bool ComesStraightFromTheObservation(const Graph& graph, const Node* node) {
  while (!node->inputs.empty() && node->weight == kNone &&
         !std::holds_alternative<op::Permute>(node->operation)) {
    node = &graph.nodes[node->inputs.front()];
  }
  return node == &graph.nodes.front();
}

}  // namespace

Flaws ModelFlaws(const Graph& graph) {
  Flaws flaws = graph.soft != nullptr ? ModelFlaws(graph.soft->features) : Flaws();
  for (const Node& node : graph.nodes) {
    if (!std::holds_alternative<op::Conv2d>(node.operation)) continue;
    const Node& input = graph.nodes[node.inputs.front()];
    const std::string advice = ChannelsLastAdvice(input.shape);
    // A small square board may well have many channels, as [16, 4, 4] has.
    if (advice.empty() || input.shape[1] == input.shape[2]) continue;
    if (ComesStraightFromTheObservation(graph, &input)) {
      std::string flaw = absl::StrCat("the conv2d ", Quoted(node.name), " ", advice,
                                      ", and otherwise `permute: {axes: [0, 1, 2]}`");
      if (std::ranges::count(flaws, flaw) == 0) flaws.push_back(std::move(flaw));
    }
  }
  return flaws;
}

}  // namespace eligo
