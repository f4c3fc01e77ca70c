// A graph lowered to layers.
#pragma once

#include <array>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "worker/backends/simd/layers.h"
#include "worker/backends/simd/min_gru_layer.h"
#include "worker/network/network.h"

namespace eligo::simd {

// `reshape`, `flatten` and `permute` lower to nothing: they only change where each element is taken
// to be, and the next weight is packed to match. Values are moved only for a layer that needs an
// order, or padding, that they do not have.
struct LoweredGraph {
  LoweredGraph(const Graph& graph, const NetworkConfig& config, Index chunk_envs);
  LoweredGraph(const LoweredGraph&) = delete;
  LoweredGraph& operator=(const LoweredGraph&) = delete;

  struct Step {
    std::unique_ptr<Layer> layer;
    std::array<bool, kHeads> feeds;
    bool feeds_state;
    bool has_error;
  };

  Workspace workspace;
  std::deque<Value> values;                         // The first is the observation.
  std::vector<Step> steps;                          // In forward order.
  std::array<std::vector<Value*>, kHeads> outputs;  // Each in row-major order.
  std::vector<Value*> below_state;  // The values with errors that steps which feed the state write.
  std::map<int, MinGruLayer*> recurrent;  // By node.
};

}  // namespace eligo::simd
