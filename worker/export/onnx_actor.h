// The operations of a model's graph in ONNX.
#pragma once

#include <functional>
#include <vector>

#include "worker/export/onnx_graph.h"
#include "worker/model/graph.h"

namespace eligo::onnx {

Type RealType(const eligo::Graph& model);

// Adds what those nodes need of the model, and returns their results. `observation` is normalised
// and of the model's type. `tensor` is called once for each entry of the parameters that is used.
// A recurrent model also takes its `state`, and has the next one as a last result.
std::vector<Value> AddHeads(const eligo::Graph& model, const std::vector<int>& heads,
                            const Value& observation, const Value& state,
                            const std::function<Value(int entry)>& tensor, Graph& out);

}  // namespace eligo::onnx
