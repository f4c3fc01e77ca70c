#pragma once

#include <cstdint>

#include "core/tensor/tensor_list.h"
#include "worker/model/graph.h"

namespace eligo {

// The parameters that a job starts from. In float32 they are those of float64, rounded.
TensorList InitialParameters(const Graph& graph, uint64_t seed);

// Makes the tensors that start as copies of others so again.
void MakeCopies(const Graph& graph, TensorList& parameters);

}  // namespace eligo
