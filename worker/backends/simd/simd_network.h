// The tuned CPU backend: float32 Highway kernels, chosen at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "worker/backends/simd/sizing.h"
#include "worker/network/network.h"

namespace eligo::simd {

// The network keeps no reference to the graph.
std::unique_ptr<Network<float>> MakeNetwork(const Graph& graph, const NetworkConfig& config);

// The instruction set that the kernels use here, such as "AVX2". The last bits of a result depend
// on it.
std::string InstructionSet();

}  // namespace eligo::simd
