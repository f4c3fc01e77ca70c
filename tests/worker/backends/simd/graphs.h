// Writes small graphs directly, so that these tests need neither a job file nor the model builder.
#pragma once

#include <vector>

#include "worker/model/graph.h"

namespace eligo::simd {

// Each operation takes a node and returns the new one. Node 0 is the observation.
class GraphWriter {
 public:
  explicit GraphWriter(Shape observation);

  int Linear(int input, int64_t size, bool bias = true);
  int Conv1d(int input, int64_t channels, op::Conv1d conv);
  int RowConv(int input, op::RowConv conv);
  int Conv2d(int input, int64_t channels, op::Conv2d conv);
  int LayerNorm(int input, int axes = 1, bool learned = true);
  int Activate(int input, op::Activation kind = op::Activation::kTanh);
  int MatMul(int left, int right);
  int Softmax(int input);
  int Pool2d(int input, op::Pool2d pool);
  int Permute(int input, const std::vector<int64_t>& axes);
  int Reshape(int input, Shape shape);
  int Flatten(int input);
  int Parameter(const Shape& shape);
  // A `linear` and the activation for each width.
  int Stack(int input, const std::vector<int64_t>& widths,
            op::Activation kind = op::Activation::kTanh);
  // The operation and parameters of `node`, on another input of the same shape.
  int Again(int node, int input);
  int Freeze(int node);

  Graph Finish(const std::vector<int>& policy, int value);

 private:
  int Add(Operation operation, int input, Shape shape, Shape weight = {}, Shape bias = {});
  const Shape& ShapeOf(int node) const { return graph_.nodes[node].shape; }

  Graph graph_;
  std::vector<TensorInfo> tensors_;
};

// An actor and a critic that share nothing.
Graph Mlp(int64_t inputs, const std::vector<int64_t>& widths, int64_t actions,
          op::Activation kind = op::Activation::kTanh);

}  // namespace eligo::simd
