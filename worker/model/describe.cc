#include "worker/model/describe.h"

#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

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

}  // namespace

std::vector<NodeSummary> SummarizeNodes(const Graph& graph) {
  std::vector<NodeSummary> rows;
  std::vector<bool> counted(graph.parameters.entries());
  for (const Node& node : graph.nodes) {
    NodeSummary& row = rows.emplace_back(NodeSummary{
        .name = node.name, .kind = node.kind, .shape = node.shape, .heads = HeadsOf(node)});
    for (const int input : node.inputs) row.inputs.push_back(graph.nodes[input].name);
    for (const int entry : {node.weight, node.bias}) {
      if (entry == kNone) continue;
      row.tensors.push_back(graph.parameters[entry].name);
      row.frozen = graph.gradient[entry].unset;
      if (!counted[entry]) row.parameters += graph.parameters.size(entry);
      counted[entry] = true;
    }
  }
  return rows;
}

std::string ToDot(const Graph& graph) {
  std::string dot = "digraph model {\n  node [shape=box];\n";
  const std::vector<NodeSummary> rows = SummarizeNodes(graph);
  for (size_t i = 0; i < rows.size(); ++i) {
    const NodeSummary& row = rows[i];
    absl::StrAppend(&dot, "  n", i, " [label=\"", EscapeLabel(row.name), "\\n", row.kind, " ",
                    ShapeToString(row.shape));
    if (row.parameters > 0) {
      absl::StrAppend(&dot, "\\n", row.parameters, " parameters");
    } else if (!row.tensors.empty()) {
      absl::StrAppend(&dot, "\\nshares ", EscapeLabel(row.tensors.front()));
    }
    absl::StrAppend(&dot, row.frozen ? ", frozen" : "", "\"];\n");
    for (const int input : graph.nodes[i].inputs) {
      absl::StrAppend(&dot, "  n", input, " -> n", i, ";\n");
    }
  }
  dot += "  policy [shape=ellipse];\n  value [shape=ellipse];\n";
  for (const int output : graph.policy) absl::StrAppend(&dot, "  n", output, " -> policy;\n");
  absl::StrAppend(&dot, "  n", graph.value, " -> value;\n}\n");
  return dot;
}

}  // namespace eligo
