#pragma once

#include "worker/backends/simd/kernels.h"
#include "worker/network/network.h"

namespace eligo::simd {

// The backward pass takes a few whole environments through all layers, so that their errors stay in
// cache. Every chunk reads all parameters, so it should hold about as many values as there are
// parameters.
Index ChunkEnvs(const Graph& graph, const NetworkConfig& config);

// About how many bytes a network takes, with any traces. It allocates nothing, and does not
// overflow.
double EstimateMemory(const Graph& graph, const NetworkConfig& config, const TraceLayout& traces);

}  // namespace eligo::simd
