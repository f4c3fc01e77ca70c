// The tuned CPU backend: float32 Highway kernels, chosen at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "worker/network/network.h"

namespace eligo::simd {

// About how many bytes a network takes, with any traces. It allocates nothing, and does not
// overflow.
double EstimateMemory(const Graph& graph, const NetworkConfig& config, const TraceLayout& traces);

// The network keeps no reference to the graph.
std::unique_ptr<Network<float>> MakeNetwork(const Graph& graph, const NetworkConfig& config);

// The instruction set that the kernels use here, such as "AVX2". The last bits of a result depend
// on it.
std::string InstructionSet();

}  // namespace eligo::simd
