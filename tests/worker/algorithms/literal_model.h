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

// What one episode has left in a model's min_gru nodes. It is empty at the episode's start.
class LiteralState {
 public:
  // Begins a rollout, with new leaves for the parameters. If `carried`, autograd reaches each
  // node's own tensors through the whole episode, unless it lies below another. All else is cut
  // off.
  void Reattach(const v1::GraphSpec& graph, const NamedTensors& parameters, bool carried);

  // Moves that node's state on, and returns it.
  at::Tensor Step(const v1::Node& node, const at::Tensor& x, const at::Tensor& weight,
                  const at::Tensor& bias);

 private:
  struct Past {
    at::Tensor x;
    at::Tensor weight;
    at::Tensor bias;
  };

  NamedTensors states_;
  std::map<std::string, std::vector<Past>> past_;
};

class LiteralModel {
 public:
  // The first two must outlive it. The graph includes its output layers.
  LiteralModel(const v1::GraphSpec& graph, const NamedTensors& parameters, at::Tensor observation,
               LiteralState state = {});

  at::Tensor Actor() { return Results(graph_.actor()).front().flatten(); }
  at::Tensor Value() { return Results(graph_.critic()).front().sum(); }
  const LiteralState& NextState();

 private:
  std::vector<at::Tensor> Results(const std::string& reference);
  std::vector<at::Tensor> Compute(const v1::Node& node);

  const v1::GraphSpec& graph_;
  const NamedTensors& parameters_;
  std::map<std::string, std::vector<at::Tensor>> results_;
  LiteralState state_;
};

}  // namespace eligo
