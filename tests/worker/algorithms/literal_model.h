// A model run straight from its description, one sample at a time, on LibTorch's own operations and
// autograd. It knows nothing of the builder's shapes, merging or order, nor of any backend.
#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <string>
#include <vector>

#include "eligo/v1/model.pb.h"

namespace eligo {

using NamedTensors = std::map<std::string, at::Tensor>;

class LiteralModel {
 public:
  // The first two must outlive it. The graph includes its output layers.
  LiteralModel(const v1::GraphSpec& graph, const NamedTensors& parameters, at::Tensor observation);

  at::Tensor Actor() { return Results(graph_.actor()).front().flatten(); }
  at::Tensor Value() { return Results(graph_.critic()).front().sum(); }

 private:
  std::vector<at::Tensor> Results(const std::string& reference);
  std::vector<at::Tensor> Compute(const v1::Node& node);

  const v1::GraphSpec& graph_;
  const NamedTensors& parameters_;
  std::map<std::string, std::vector<at::Tensor>> results_;
};

}  // namespace eligo
