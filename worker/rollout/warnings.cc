#include "worker/rollout/warnings.h"

#include <variant>

#include "absl/strings/str_cat.h"
#include "core/job/wording.h"
#include "worker/model/operations.h"

namespace eligo {
namespace {

bool ComesStraightFromTheObservation(const Graph& graph, const Node* node) {
  while (!node->inputs.empty() && node->weight == kNone) node = &graph.nodes[node->inputs.front()];
  return node == &graph.nodes.front();
}

}  // namespace

std::vector<std::string> TaskWarnings(const JobSetup& setup) {
  std::vector<std::string> warnings;
  for (const Node& node : setup.graph.nodes) {
    if (!std::holds_alternative<op::Conv2d>(node.operation)) continue;
    const Node& input = setup.graph.nodes[node.inputs.front()];
    const std::string advice = ChannelsLastAdvice(input.shape);
    if (!advice.empty() && !std::holds_alternative<op::Permute>(input.operation) &&
        ComesStraightFromTheObservation(setup.graph, &input)) {
      warnings.push_back(absl::StrCat("the conv2d ", Quoted(node.name), " ", advice));
    }
  }
  return warnings;
}

}  // namespace eligo
