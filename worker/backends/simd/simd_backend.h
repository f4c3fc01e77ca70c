// The tuned CPU backend: float32 Highway kernels, chosen at run time.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "worker/backends/backend.h"

namespace eligo::simd {

// Fails with Unimplemented, naming the first node that this backend cannot run.
absl::Status CheckSupported(const Graph& graph);

// About how many bytes MakeBackend takes. It allocates nothing, and does not overflow.
double EstimateMemory(const Graph& graph, const BackendConfig& config);

// The graph must be supported. The backend keeps no reference to it.
std::unique_ptr<Backend<float>> MakeBackend(const Graph& graph, const BackendConfig& config);

// The instruction set that the kernels use here, such as "AVX2". The last bits of a result depend
// on it.
std::string InstructionSet();

}  // namespace eligo::simd
