// The table of elementwise functions in ONNX. ONNX Runtime has no float64 kernel for Elu, Erf,
// LeakyRelu or Softplus, so those are spelled out in operators that it has.
#pragma once

#include "worker/export/onnx_graph.h"
#include "worker/model/graph.h"

namespace eligo::onnx {

class Curves {
 public:
  Curves(Type real, Graph& out) : real_(real), out_(out) {}

  // `rank` is that of one sample.
  Value Apply(op::Activation activation, const Value& x, int64_t rank);

  // Unlike the runtime's own sigmoid, it keeps its digits where that is near 0.
  Value OneOverSigmoid(const Value& x);

 private:
  Value Real(double value) { return out_.Real(real_, value); }
  Value NormalCdf(const Value& x, int64_t rank);

  const Type real_;
  Graph& out_;
};

}  // namespace eligo::onnx
