#include "worker/model/forms.h"

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "worker/model/errors.h"

namespace eligo {
namespace {

using Nodes = google::protobuf::RepeatedPtrField<v1::Node>;

// Appends nodes to a graph, each on the result of the one before.
class Chain {
 public:
  Chain(v1::GraphSpec& graph, std::string_view start) : graph_(&graph), last_(start) {}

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

  void AddActivation(std::string_view layer, v1::Activation activation) {
    v1::Node& node = Add(absl::StrCat(layer, ".activation"));
    if (activation == v1::ACTIVATION_TANH) node.mutable_tanh();
    if (activation == v1::ACTIVATION_RELU) node.mutable_relu();
    if (activation == v1::ACTIVATION_LEAKY_RELU) node.mutable_leaky_relu();
    if (activation == v1::ACTIVATION_GELU) node.mutable_gelu();
    if (activation == v1::ACTIVATION_SIGMOID) node.mutable_sigmoid();
  }

  void AddLayers(std::string_view list, const Nodes& layers) {
    for (int i = 0; i < layers.size(); ++i) {
      v1::Node& node = *graph_->add_nodes() = layers[i];
      if (node.name().empty()) node.set_name(absl::StrCat(list, ".", i));
      if (node.inputs().empty() && !node.has_parameter()) node.add_inputs(last_);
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

v1::GraphSpec Expand(const v1::MlpSpec& mlp, int32_t actor_size) {
  v1::GraphSpec graph;
  Chain trunk(graph, kObservationName);
  trunk.Add("flatten").mutable_flatten();
  const auto stack = [&](std::string_view head, int32_t size) {
    Chain chain = trunk;
    int index = 0;
    for (const int32_t width : mlp.hidden().values()) {
      const std::string name = absl::StrCat(head, ".", index++);
      chain.AddLinear(name, width);
      chain.AddActivation(name, mlp.activation());
    }
    chain.AddLinear(absl::StrCat(head, ".", index), size);
    return chain.last();
  };
  graph.set_actor(stack("actor", actor_size));
  graph.set_critic(stack("critic", 1));
  return graph;
}

v1::GraphSpec Expand(const v1::LayersSpec& layers, int32_t actor_size) {
  v1::GraphSpec graph;
  Chain trunk(graph, kObservationName);
  trunk.AddLayers("shared", layers.shared());
  const auto stack = [&](std::string_view head, const Nodes& own, int32_t size) {
    Chain chain = trunk;
    chain.AddLayers(head, own);
    return chain.AddOutput(absl::StrCat(head, ".", own.size()), size);
  };
  graph.set_actor(stack("actor", layers.actor(), actor_size));
  graph.set_critic(stack("critic", layers.critic(), 1));
  return graph;
}

v1::GraphSpec Expand(v1::GraphSpec graph, int32_t actor_size) {
  if (graph.output_layers()) {
    graph.set_actor(Chain(graph, graph.actor()).AddOutput("actor.output", actor_size));
    graph.set_critic(Chain(graph, graph.critic()).AddOutput("critic.output", 1));
  }
  return graph;
}

int64_t CountNodes(const v1::ModelSpec& model) {
  const v1::LayersSpec& layers = model.layers();
  // Each width is a layer and an activation, in each of two stacks.
  return int64_t{4} * model.mlp().hidden().values_size() + layers.shared_size() +
         layers.actor_size() + layers.critic_size() + model.graph().nodes_size();
}

}  // namespace

absl::StatusOr<v1::GraphSpec> ExpandModel(const v1::ModelSpec& model, int32_t actor_size) {
  if (const int64_t count = CountNodes(model); count > kMaxNodes) {
    return ModelError("it has ", count, " nodes, past the limit of ", kMaxNodes);
  }
  if (model.has_graph()) return Expand(model.graph(), actor_size);
  if (model.has_layers()) return Expand(model.layers(), actor_size);
  return Expand(model.mlp(), actor_size);
}

}  // namespace eligo
