#include "worker/backends/simd/sizing.h"

#include <algorithm>
#include <ranges>
#include <variant>

#include "worker/backends/simd/layers.h"

namespace eligo::simd {
namespace {

// About how many floats a node keeps for each sample: its result, and a padded copy of its input.
double SampleFloats(const Graph& graph, const Node& node, Index lanes) {
  if (node.Is<op::Reshape, op::Permute>()) return 0;
  double floats = RoundUp(ElementCount(node.shape), lanes);
  if (node.inputs.empty()) return floats;
  const Node& input = graph.nodes[node.inputs.front()];
  if (node.Is<op::Activation>()) {
    if (!KernelOf(node.operation).NeedsInput() && input.weight != kNone) return 0;  // In place.
  } else if (const auto* gru = std::get_if<op::MinGru>(&node.operation)) {
    floats += RoundUp(gru->size, lanes);
  } else if (node.Is<op::Multiply, op::Where>()) {
    floats *= 2.0 * node.inputs.size() - 1;  // Each factor broadcast, and each partial product.
  } else if (const auto* image = std::get_if<op::Conv2d>(&node.operation)) {
    const double height = input.shape[1] + image->padding_before[0] + image->padding_after[0];
    const double width = input.shape[2] + image->padding_before[1] + image->padding_after[1];
    floats += input.shape[0] * height * width;
  } else if (const auto* rows = std::get_if<op::RowConv>(&node.operation)) {
    floats += (input.shape[0] + 2.0 * rows->padding) * input.shape[1];
  }
  return floats;
}

}  // namespace

Index ChunkEnvs(const Graph& graph, const NetworkConfig& config) {
  if (graph.differentiates_input || std::ranges::any_of(graph.nodes, &Node::Is<op::BatchNorm>)) {
    return config.envs;
  }
  double values = 0;
  for (const Node& node : graph.nodes) {
    if (node.weight != kNone || node.inputs.empty()) values += ElementCount(node.shape);
  }
  const double samples = std::clamp(graph.parameters.total_size() / values, 64.0, 256.0);
  return std::clamp<Index>(static_cast<Index>(samples) / config.steps, 1, config.envs);
}

double EstimateMemory(const Graph& graph, const NetworkConfig& config, const TraceLayout& traces) {
  const Index lanes = BestKernels().lanes;
  const double chunk = static_cast<double>(ChunkEnvs(graph, config)) * config.steps;
  const double samples = static_cast<double>(config.envs) * config.steps;
  double floats = 0;
  for (const Node& node : graph.nodes) floats += SampleFloats(graph, node, lanes);
  floats *= samples + 2 * chunk;

  for (int entry = 0; entry < graph.parameters.entries(); ++entry) {
    // A matrix is padded along whichever side wastes less.
    const Index size = graph.parameters.size(entry);
    const Shape& shape = graph.parameters[entry].shape;
    const Index rows = shape.empty() ? 1 : shape.front();
    const Index columns = size / rows;
    const double packed = std::min(rows * RoundUp(columns, lanes), RoundUp(rows, lanes) * columns);
    // With its layer and that layer's tables of offsets, which count in a small model.
    floats += 2 * packed + 192 + 6.0 * (rows + columns);
    if (graph.gradient[entry].unset) continue;
    floats += packed;
    if (traces.carried) floats += (packed * config.envs + kTraceSlack) * traces.Count(entry);
  }
  for (const int node : std::views::keys(traces.sensitivities)) {
    const Shape& weight = graph.parameters[graph.GatesOf(node).weight].shape;
    floats += (weight[1] + 1.0) * RoundUp(weight[0], lanes) * config.envs;
  }
  return sizeof(float) * floats;
}

}  // namespace eligo::simd
