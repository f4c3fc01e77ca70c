#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "absl/strings/str_cat.h"
#include "eligo/v1/model.pb.h"
#include "worker/model/operations.h"

namespace eligo {

// Appends nodes to a graph, each on the result of the one before.
class Chain {
 public:
  Chain(v1::GraphSpec& graph, std::string_view start) : graph_(&graph), last_(start) {}

  // Begins with those results, one after another along their last axis.
  static Chain Joining(v1::GraphSpec& graph, std::span<const std::string> results,
                       std::string name) {
    Chain chain(graph, results.front());
    if (results.size() == 1) return chain;
    v1::Node& node = chain.Add(std::move(name));
    node.mutable_concat()->set_axis(-1);
    node.mutable_inputs()->Assign(results.begin(), results.end());
    return chain;
  }

  const std::string& last() const { return last_; }

  v1::Node& Add(std::string name) {
    v1::Node& node = *graph_->add_nodes();
    node.set_name(name);
    node.add_inputs(std::exchange(last_, std::move(name)));
    return node;
  }

  void AddLinear(std::string name, int32_t size) {
    v1::Linear& linear = *Add(std::move(name)).mutable_linear();
    linear.set_size(size);
    linear.set_bias(true);
  }

  // A dense layer, a layer norm and a ReLU, on the flattened result.
  void AddHidden(const std::string& name, int32_t size) {
    Add(name + ".input").mutable_flatten();
    AddLinear(name, size);
    v1::LayerNorm& norm = *Add(name + ".norm").mutable_layer_norm();
    norm.set_axes(1);
    norm.set_affine(true);
    norm.set_epsilon(1e-5);
    AddActivation(name, v1::ACTIVATION_RELU);
  }

  void AddActivation(std::string_view layer, v1::Activation activation) {
    v1::Node& node = Add(absl::StrCat(layer, ".activation"));
    if (activation == v1::ACTIVATION_TANH) node.mutable_tanh();
    if (activation == v1::ACTIVATION_RELU) node.mutable_relu();
    if (activation == v1::ACTIVATION_LEAKY_RELU) node.mutable_leaky_relu();
    if (activation == v1::ACTIVATION_GELU) node.mutable_gelu();
    if (activation == v1::ACTIVATION_SIGMOID) node.mutable_sigmoid();
    if (activation == v1::ACTIVATION_ELU) node.mutable_elu();
    if (activation == v1::ACTIVATION_SILU) node.mutable_silu();
    if (activation == v1::ACTIVATION_SOFTPLUS) node.mutable_softplus();
  }

  void AddLayers(std::string_view list,
                 const google::protobuf::RepeatedPtrField<v1::Node>& layers) {
    for (int i = 0; i < layers.size(); ++i) {
      v1::Node& node = *graph_->add_nodes() = layers[i];
      if (node.name().empty()) node.set_name(absl::StrCat(list, ".", i));
      if (node.inputs().empty() && CountInputs(node) > 0) node.add_inputs(last_);
      last_ = node.name();
    }
  }

  // Returns the layer's name.
  std::string AddOutput(const std::string& name, int32_t size) {
    Add(absl::StrCat(name, ".input")).mutable_flatten();
    AddLinear(name, size);
    return name;
  }

 private:
  v1::GraphSpec* graph_;
  std::string last_;
};

}  // namespace eligo
