#include "worker/rollout/warnings.h"

#include <cmath>
#include <variant>

#include "absl/strings/str_cat.h"
#include "core/job/task.h"
#include "core/job/wording.h"
#include "core/tensor/action_units.h"
#include "worker/model/operations.h"

namespace eligo {
namespace {

// A policy begins with a mean of 0 and a standard deviation of about 1.
bool IsOutOfReach(const ActionUnits& normalized) {
  return std::abs(normalized.centre) > normalized.scale || normalized.scale > 5 ||
         normalized.scale < 0.1;
}

bool ComesStraightFromTheObservation(const Graph& graph, const Node* node) {
  while (!node->inputs.empty() && node->weight == kNone) node = &graph.nodes[node->inputs.front()];
  return node == &graph.nodes.front();
}

}  // namespace

std::vector<std::string> TaskWarnings(const JobSetup& setup) {
  std::vector<std::string> warnings;
  const v1::ContinuousActions& box = ContinuousOf(setup.task);
  for (int i = 0; i < box.low_size() && !setup.spec.normalize().actions(); ++i) {
    if (box.low(i) == box.high(i) || !IsOutOfReach({box.low(i), box.high(i), true})) continue;
    warnings.push_back(
        absl::StrCat("continuous action ", i, " goes from ", box.low(i), " to ", box.high(i),
                     ", but the policy explores from about -1 to 1; set normalize.actions: true"));
    break;
  }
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
