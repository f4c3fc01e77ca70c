// A graph for people to read.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "worker/model/graph.h"

namespace eligo {

// A row of the table of nodes. Names are as the user typed them.
struct NodeSummary {
  std::string name;
  std::string kind;
  std::vector<std::string> inputs;
  Shape shape;
  std::string heads;  // That depend on it: "actor", "critic", "both" or "none".
  std::vector<std::string> tensors;
  // The number of values in those tensors, or 0 if an earlier row has counted them.
  int64_t parameters = 0;
  bool frozen = false;
};

// The nodes that run, in the order that they do.
std::vector<NodeSummary> SummarizeNodes(const Graph& graph);

// The same in Graphviz's DOT language.
std::string ToDot(const Graph& graph);

}  // namespace eligo
