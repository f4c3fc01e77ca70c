// The operations of a model's graph in ONNX.
#pragma once

#include <functional>

#include "worker/export/onnx_graph.h"
#include "worker/model/graph.h"

namespace eligo::onnx {

Type RealType(const eligo::Graph& model);

// Adds what the actor needs of the model, and returns any logits and any Gaussian's mean, as
// [batch, size]. `observation` is normalised and of the model's type. `tensor` is called once for
// each entry of the parameters that is used.
Value AddActor(const eligo::Graph& model, const Value& observation,
               const std::function<Value(int entry)>& tensor, Graph& out);

}  // namespace eligo::onnx
