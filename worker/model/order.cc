#include "worker/model/order.h"

#include <algorithm>
#include <string>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "worker/model/errors.h"
#include "worker/model/forms.h"

namespace eligo {
namespace {

constexpr size_t kMaxNameBytes = 200;

// A node on the path of a depth-first search, and how many of its inputs have been followed.
struct Visit {
  int node = 0;
  int inputs_seen = 0;
};

absl::Status CycleError(const v1::GraphSpec& spec, const std::vector<Visit>& path, int node) {
  constexpr int kMaxShown = 8;
  const auto start = std::ranges::find(path, node, &Visit::node);
  std::string cycle;
  for (auto visit = start; visit != path.end(); ++visit) {
    if (visit - start == kMaxShown) {
      cycle += "... <- ";
      break;
    }
    absl::StrAppend(&cycle, Quoted(spec.nodes(visit->node).name()), " <- ");
  }
  const std::string& name = spec.nodes(node).name();
  return NodeError(name, "it depends on itself through the cycle ", cycle, Quoted(name));
}

}  // namespace

absl::StatusOr<NodeNames> NodeNames::Create(const v1::GraphSpec& spec) {
  NodeNames names;
  names.positions_[kObservationName] = Reference::kObservation;
  for (int i = 0; i < spec.nodes_size(); ++i) {
    const std::string_view name = spec.nodes(i).name();
    if (name.empty()) {
      return ModelError("graph.nodes[", i, "] needs a name");
    }
    if (name.size() > kMaxNameBytes) {
      return ModelError("a node's name has ", name.size(), " bytes, past the limit of ",
                        kMaxNameBytes);
    }
    if (name.find(':') != std::string_view::npos) {
      return NodeError(name, "a name may not hold a colon, which picks a result of a split");
    }
    if (!names.positions_.emplace(name, i).second) {
      return NodeError(name, "the name is taken, by another node, an output layer or the ",
                       "observation; choose another");
    }
  }
  return names;
}

absl::StatusOr<Reference> NodeNames::Resolve(std::string_view text) const {
  const size_t colon = text.find(':');
  const std::string_view name = text.substr(0, colon);
  const auto found = positions_.find(name);
  if (found == positions_.end()) {
    std::vector<std::string_view> known;
    known.reserve(positions_.size());
    for (const auto& [other, position] : positions_) known.push_back(other);
    const std::string_view nearest = NearestName(name, known);
    return ModelError("no node is named ", Quoted(name),
                      nearest.empty() ? "" : absl::StrCat("; did you mean ", Quoted(nearest), "?"));
  }
  Reference reference{.node = found->second};
  if (colon == std::string_view::npos) return reference;
  if (reference.node == Reference::kObservation) {
    reference.key = text.substr(colon + 1);
  } else if (!absl::SimpleAtoi(text.substr(colon + 1), &reference.index.emplace()) ||
             *reference.index < 0) {
    return ModelError(Quoted(text), " needs an index from 0 after its colon");
  }
  return reference;
}

absl::StatusOr<std::vector<int>> OrderNodes(const v1::GraphSpec& spec, const NodeNames& names) {
  enum class Mark { kNew, kOnPath, kDone };
  std::vector<Mark> marks(spec.nodes_size(), Mark::kNew);
  std::vector<int> order;
  std::vector<Visit> path;
  const auto enter = [&](int node) {
    if (marks[node] != Mark::kNew) return;
    marks[node] = Mark::kOnPath;
    path.push_back({.node = node});
  };
  for (int root = 0; root < spec.nodes_size(); ++root) {
    enter(root);
    while (!path.empty()) {
      Visit& visit = path.back();
      const v1::Node& node = spec.nodes(visit.node);
      if (visit.inputs_seen == node.inputs_size()) {
        marks[visit.node] = Mark::kDone;
        order.push_back(visit.node);
        path.pop_back();
        continue;
      }
      const absl::StatusOr<Reference> input = names.Resolve(node.inputs(visit.inputs_seen++));
      if (!input.ok()) return NodeError(node.name(), "unknown input: ", input.status().message());
      if (input->node == Reference::kObservation) continue;
      if (marks[input->node] == Mark::kOnPath) return CycleError(spec, path, input->node);
      enter(input->node);
    }
  }
  return order;
}

}  // namespace eligo
