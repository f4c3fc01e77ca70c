#include "worker/model/describe.h"

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "worker/model/soft_model.h"

namespace eligo {
namespace {

std::string HeadsOf(const Node& node) {
  if (node.feeds[kActor]) return node.feeds[kCritic] ? "both" : "actor";
  return node.feeds[kCritic] ? "critic" : "none";
}

// For a quoted label, where Graphviz expands both backslash escapes and HTML entities.
std::string EscapeLabel(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') {
      escaped += {'\\', c};
    } else if (c == '&') {
      escaped += "&amp;";
    } else if (absl::ascii_iscntrl(c)) {
      absl::StrAppendFormat(&escaped, R"(\\x%02x)", c);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

// The graphs that a model consists of.
std::vector<const Graph*> PartsOf(const Graph& graph) {
  if (graph.soft == nullptr) return {&graph};
  return {&graph, &graph.soft->features, &graph.soft->twins};
}

}  // namespace

std::vector<NodeSummary> SummarizeNodes(const Graph& graph) {
  std::vector<NodeSummary> rows;
  std::vector<bool> counted(graph.parameters.entries());
  for (const Graph* part : PartsOf(graph)) {
    for (const Node& node : part->nodes) {
      NodeSummary& row =
          rows.emplace_back(NodeSummary{.name = node.name,
                                        .kind = node.kind,
                                        .shape = node.shape,
                                        .heads = part == &graph ? HeadsOf(node) : "critic"});
      for (const int input : node.inputs) row.inputs.push_back(part->nodes[input].name);
      for (const int entry : {node.weight, node.bias}) {
        if (entry == kNone) continue;
        row.tensors.push_back(graph.parameters[entry].name);
        row.frozen = graph.gradient[entry].unset;
        if (!counted[entry]) row.parameters += graph.parameters.size(entry);
        counted[entry] = true;
      }
    }
  }
  return rows;
}

std::string ToDot(const Graph& graph) {
  std::string dot = "digraph model {\n  node [shape=box];\n";
  const std::vector<NodeSummary> rows = SummarizeNodes(graph);
  std::string outputs;
  for (size_t i = 0; const Graph* part : PartsOf(graph)) {
    const size_t first = i;
    for (const Node& node : part->nodes) {
      const NodeSummary& row = rows[i];
      absl::StrAppend(&dot, "  n", i, " [label=\"", EscapeLabel(row.name), "\\n", row.kind, " ",
                      ShapeToString(row.shape));
      if (row.parameters > 0) {
        absl::StrAppend(&dot, "\\n", row.parameters, " parameters");
      } else if (!row.tensors.empty()) {
        absl::StrAppend(&dot, "\\nshares ", EscapeLabel(row.tensors.front()));
      }
      absl::StrAppend(&dot, row.frozen ? ", frozen" : "", "\"];\n");
      for (const int input : node.inputs) {
        absl::StrAppend(&dot, "  n", first + input, " -> n", i, ";\n");
      }
      ++i;
    }
    const std::string next = part == &graph    ? "policy"
                             : i < rows.size() ? absl::StrCat("n", i)
                                               : "value";
    for (const int output : part->policy) {
      absl::StrAppend(&outputs, "  n", first + output, " -> ", next, ";\n");
    }
  }
  if (graph.value != kNone) absl::StrAppend(&outputs, "  n", graph.value, " -> value;\n");
  return absl::StrCat(dot, "  policy [shape=ellipse];\n  value [shape=ellipse];\n", outputs, "}\n");
}

}  // namespace eligo
