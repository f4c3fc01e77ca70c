#include "worker/model/build.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "core/job/task.h"
#include "worker/model/errors.h"
#include "worker/model/forms.h"
#include "worker/model/observation_parts.h"
#include "worker/model/operations.h"
#include "worker/model/order.h"

namespace eligo {
namespace {

// The variance of the policy's last weights, times their fan-in. The first policy is near uniform.
constexpr double kPolicyVariance = 1e-4;

// Past three actions, their noise together stays as large as that of three.
double DefaultLogStd(int64_t amounts) { return -0.5 - std::log(std::max(amounts / 3.0, 1.0)) / 2; }

// What lies between the observation and a node's result. Of several paths, the last here counts.
enum class Origin { kConstant, kObservation, kWeights };

// The tensors of one owner, as the first node to use them needed them.
struct Tensors {
  const v1::Node* first_user = nullptr;
  std::string description;
  int weight = kNone;
  int bias = kNone;
};

std::string DescribeTensors(const v1::Node& node, const Signature& signature) {
  if (!signature.weight) return absl::StrCat(KindOf(node), " without tensors");
  return absl::StrCat(KindOf(node), " with the weight ", ShapeToString(*signature.weight),
                      signature.bias ? " and a bias" : " and no bias");
}

Initializer ByFanIn(double variance, const Shape& weight) {
  return {.deviation = std::sqrt(variance / ElementCount(std::span(weight).subspan(1)))};
}

// Sets each node's `feeds`, and drops those that feed no head.
void Prune(Graph& graph) {
  std::vector<Node>& nodes = graph.nodes;
  for (const int output : graph.policy) nodes[output].feeds[kActor] = true;
  nodes[graph.value].feeds[kCritic] = true;
  for (size_t i = nodes.size(); i-- > 0;) {
    for (const int input : nodes[i].inputs) {
      for (const Head head : {kActor, kCritic}) nodes[input].feeds[head] |= nodes[i].feeds[head];
    }
  }
  std::vector<Node> kept;
  std::vector<int> moved_to(nodes.size(), kNone);
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (i > 0 && !nodes[i].feeds[kActor] && !nodes[i].feeds[kCritic]) continue;
    moved_to[i] = kept.size();
    for (int& input : nodes[i].inputs) input = moved_to[input];
    kept.push_back(std::move(nodes[i]));
  }
  nodes = std::move(kept);
  for (int& output : graph.policy) output = moved_to[output];
  graph.value = moved_to[graph.value];
}

// Gives each MinGru its place in the state, and marks the nodes that it depends on.
void LayOutState(Graph& graph) {
  for (size_t i = graph.nodes.size(); i-- > 0;) {
    Node& node = graph.nodes[i];
    if (auto* gru = std::get_if<op::MinGru>(&node.operation)) {
      gru->below_another = std::exchange(node.feeds_state, true);
      graph.recurrent.insert(graph.recurrent.begin(), i);
    }
    for (const int input : node.inputs) graph.nodes[input].feeds_state |= node.feeds_state;
  }
  for (const int node : graph.recurrent) {
    auto& gru = std::get<op::MinGru>(graph.nodes[node].operation);
    gru.start = std::exchange(graph.state_size, graph.state_size + gru.size);
  }
}

class Builder {
 public:
  Builder(const v1::GraphSpec& spec, const NodeNames& names, double input_variance,
          const v1::Task& task)
      : spec_(spec),
        names_(names),
        task_(task),
        input_variance_(input_variance),
        results_(spec.nodes_size()) {
    Append({.name = std::string(kObservationName),
            .operation = op::Observation{},
            .shape = {task.observation_shape().begin(), task.observation_shape().end()},
            .kind = std::string(kObservationName)});
  }

  // The node's inputs must have been added.
  absl::Status Add(int position) {
    const v1::Node& spec = spec_.nodes(position);
    if (spec.operation_case() == v1::Node::OPERATION_NOT_SET) {
      return NodeError(spec.name(), "it needs an operation, such as `linear` or `relu`");
    }
    const absl::Status status = AddResults(spec, results_[position]);
    return status.ok() ? status : NodeError(spec.name(), KindOf(spec), " ", status.message());
  }

  absl::StatusOr<Graph> Finish(int64_t actor_size, int64_t amounts, double log_std,
                               DataType type) && {
    ELIGO_ASSIGN_OR_RETURN(const int actor, Output("actor", spec_.actor(), actor_size));
    ELIGO_ASSIGN_OR_RETURN(graph_.value, Output("critic", spec_.critic(), 1));
    graph_.policy = {actor};
    ShrinkLastLayer(actor);
    if (amounts > 0) {
      const std::string name = "actor.log_std";
      graph_.policy.push_back(Append({.name = name,
                                      .operation = op::Parameter{},
                                      .shape = {amounts},
                                      .weight = AddTensor(name, {amounts}, /*frozen=*/false),
                                      .kind = "parameter"}));
      graph_.initializers.back().mean = log_std;
    }
    Prune(graph_);
    LayOutState(graph_);
    ELIGO_RETURN_IF_ERROR(MakeManifests(type));
    return std::move(graph_);
  }

 private:
  absl::Status AddResults(const v1::Node& spec, std::vector<int>& results) {
    Node node{.name = spec.name(), .kind = std::string(KindOf(spec))};
    for (const std::string& input : spec.inputs()) {
      ELIGO_RETURN_IF_ERROR(Gather(input, TakesAnyNumberOfInputs(spec), node.inputs));
    }
    std::vector<Shape> shapes;
    shapes.reserve(node.inputs.size());
    for (const int input : node.inputs) shapes.push_back(graph_.nodes[input].shape);
    ELIGO_ASSIGN_OR_RETURN(Signature signature, InferSignature(spec, shapes));
    if (signature.weight || !spec.parameters().empty()) {
      ELIGO_RETURN_IF_ERROR(AttachTensors(spec, signature, node));
    } else if (spec.frozen()) {
      return ModelError("has no tensors to freeze");
    }

    if (spec.has_min_gru()) SplitOffGates(node);
    if (spec.has_embedding()) AddOneHot(spec.embedding().count(), node);

    v1::Node attributes = spec;
    attributes.clear_name();
    attributes.clear_inputs();
    std::vector<int>& merged =
        signature.weight ? results : pure_[{attributes.SerializeAsString(), node.inputs}];
    if (merged.empty()) {
      if (spec.has_split()) split_results_ += signature.results.size();
      if (split_results_ > kMaxNodes) {
        return ModelError("takes the results of all splits past the limit of ", kMaxNodes);
      }
      for (OperationResult& result : signature.results) {
        if (spec.has_split()) node.name = absl::StrCat(spec.name(), ":", merged.size());
        node.operation = std::move(result.operation);
        node.shape = std::move(result.shape);
        merged.push_back(Append(node));
      }
    }
    results = merged;
    return absl::OkStatus();
  }

  // Moves a min_gru's tensors to a Linear before it.
  void SplitOffGates(Node& node) {
    const int gates = Append({.name = node.name + ".gates",
                              .operation = op::Linear{},
                              .inputs = node.inputs,
                              .shape = entries_[node.bias].shape,
                              .weight = node.weight,
                              .bias = node.bias,
                              .kind = "linear"});
    node.inputs.insert(node.inputs.begin(), gates);
    node.weight = node.bias = kNone;
  }

  void AddOneHot(int64_t count, Node& embedding) {
    Shape shape = graph_.nodes[embedding.inputs.front()].shape;
    shape.push_back(count);
    embedding.inputs = {Append({.name = embedding.name + ".one_hot",
                                .operation = op::OneHot{},
                                .inputs = embedding.inputs,
                                .shape = shape,
                                .kind = "one_hot"})};
  }

  // With a history, the part has its dimension in front too.
  absl::StatusOr<int> AddPart(std::string_view key) {
    const std::string name = absl::StrCat(kObservationName, ":", key);
    if (parts_.contains(name)) return parts_.at(name);
    ELIGO_ASSIGN_OR_RETURN(const ObservationPart part, FindObservationPart(task_, key));
    Shape shape = graph_.nodes.front().shape;
    shape.back() = ElementCount(part.shape);
    const int flat = Append({.name = name,
                             .operation = op::Slice{static_cast<int>(shape.size()) - 1, part.start},
                             .inputs = {0},
                             .shape = shape,
                             .kind = "part"});
    shape.pop_back();
    shape.insert(shape.end(), part.shape.begin(), part.shape.end());
    ELIGO_RETURN_IF_ERROR(CheckShapeLimits("takes a part of the observation that has", shape));
    return parts_[name] = Append({.name = name,
                                  .operation = op::Reshape{},
                                  .inputs = {flat},
                                  .shape = shape,
                                  .kind = "reshape"});
  }

  // Appends to `inputs` what `text` refers to.
  absl::Status Gather(std::string_view text, bool takes_lists, std::vector<int>& inputs) {
    ELIGO_ASSIGN_OR_RETURN(const Reference reference, names_.Resolve(text));
    const bool observation = reference.node == Reference::kObservation;
    if (reference.key) {
      ELIGO_ASSIGN_OR_RETURN(inputs.emplace_back(), AddPart(*reference.key));
    } else if (observation || !spec_.nodes(reference.node).has_split()) {
      if (reference.index) {
        return ModelError("asks for ", Quoted(text),
                          ", but that node gives one tensor; drop the index");
      }
      inputs.push_back(observation ? 0 : results_[reference.node].front());
    } else if (const std::vector<int>& parts = results_[reference.node]; reference.index) {
      if (std::cmp_greater_equal(*reference.index, parts.size())) {
        return ModelError("asks for ", Quoted(text), ", but that split's last result is ",
                          parts.size() - 1);
      }
      inputs.push_back(parts[*reference.index]);
    } else if (takes_lists) {
      inputs.insert(inputs.end(), parts.begin(), parts.end());
    } else {
      return ModelError("needs one tensor, but ", Quoted(text), " gives a ",
                        spec_.nodes(reference.node).split().has_count() ? "list" : "tuple", " of ",
                        parts.size(), "; pick one, as in ", Quoted(absl::StrCat(text, ":0")));
    }
    if (inputs.size() > kMaxNodes)
      return ModelError("has more inputs than the limit of ", kMaxNodes);
    return absl::OkStatus();
  }

  // The node whose tensors `spec` uses, which may be itself.
  absl::StatusOr<const v1::Node*> FindOwner(const v1::Node& spec) const {
    if (spec.parameters().empty()) return &spec;
    const std::string prefix = absl::StrCat("shares the tensors of ", Quoted(spec.parameters()));
    const absl::StatusOr<Reference> reference = names_.Resolve(spec.parameters());
    if (!reference.ok() || reference->index || reference->node == Reference::kObservation) {
      return ModelError(prefix, ", but no node with tensors has that name");
    }
    const v1::Node& owner = spec_.nodes(reference->node);
    if (!owner.parameters().empty()) {
      return ModelError(prefix, ", which owns none; name the node that owns them");
    }
    if (owner.operation_case() != spec.operation_case() ||
        (owner.has_layer_norm() && !owner.layer_norm().affine())) {
      return ModelError(prefix, ", which is not a ", KindOf(spec), " with tensors");
    }
    if (spec.frozen() && !owner.frozen()) {
      return ModelError(prefix, ", so only that node can freeze them");
    }
    return &owner;
  }

  // An owner may come after a node that shares its tensors, so the first to be added makes them.
  absl::Status AttachTensors(const v1::Node& spec, const Signature& signature, Node& node) {
    if (!signature.weight) return ModelError("has no tensors to share");
    ELIGO_ASSIGN_OR_RETURN(const v1::Node* owner, FindOwner(spec));
    const std::string description = DescribeTensors(spec, signature);
    Tensors& tensors = owned_[owner];
    if (tensors.first_user == nullptr) {
      tensors = {.first_user = &spec, .description = description};
      tensors.weight = AddTensor(owner->name() + ".weight", *signature.weight, owner->frozen());
      if (signature.bias) {
        tensors.bias = AddTensor(owner->name() + ".bias", *signature.bias, owner->frozen());
      }
    } else if (tensors.description != description) {
      return ModelError("shares tensors with ", Quoted(tensors.first_user->name()), ", a ",
                        tensors.description, ", but is a ", description);
    }
    node.weight = tensors.weight;
    node.bias = tensors.bias;
    if (owner != &spec) return absl::OkStatus();
    graph_.initializers[node.weight] = WeightInitializer(spec, node);
    if (spec.has_min_gru()) {
      graph_.initializers[node.bias] = {.ramp_size = spec.min_gru().size(),
                                        .ramp_end = -std::log(spec.min_gru().horizon())};
    }
    return absl::OkStatus();
  }

  Initializer WeightInitializer(const v1::Node& spec, const Node& node) const {
    if (spec.has_layer_norm()) return {.mean = 1};
    if (spec.has_embedding()) return {.deviation = 1};
    if (spec.has_parameter()) {
      return {.mean = spec.parameter().mean(), .deviation = spec.parameter().deviation()};
    }
    const bool first = origins_[node.inputs.front()] == Origin::kObservation;
    return ByFanIn(first ? input_variance_ : 1, entries_[node.weight].shape);
  }

  void ShrinkLastLayer(int output) {
    const Node* node = &graph_.nodes[output];
    while (std::holds_alternative<op::Reshape>(node->operation)) {
      node = &graph_.nodes[node->inputs.front()];
    }
    if (node->weight != kNone && !std::holds_alternative<op::LayerNorm>(node->operation) &&
        !std::holds_alternative<op::Parameter>(node->operation)) {
      graph_.initializers[node->weight] = ByFanIn(kPolicyVariance, entries_[node->weight].shape);
    }
  }

  // The entry starts at zero.
  int AddTensor(std::string name, Shape shape, bool frozen) {
    entries_.push_back({.name = std::move(name), .shape = std::move(shape), .unset = frozen});
    graph_.initializers.emplace_back();
    return static_cast<int>(entries_.size()) - 1;
  }

  // Returns the node's index, or its input's if it would change nothing.
  int Append(Node node) {
    if (std::holds_alternative<op::Reshape>(node.operation) &&
        node.shape == graph_.nodes[node.inputs.front()].shape) {
      return node.inputs.front();
    }
    Origin origin = graph_.nodes.empty() ? Origin::kObservation : Origin::kConstant;
    for (const int input : node.inputs) origin = std::max(origin, origins_[input]);
    if (origin == Origin::kObservation && node.weight != kNone) origin = Origin::kWeights;
    origins_.push_back(origin);
    graph_.nodes.push_back(std::move(node));
    return static_cast<int>(graph_.nodes.size()) - 1;
  }

  // A head's result, as a vector of `size`.
  absl::StatusOr<int> Output(std::string_view head, std::string_view text, int64_t size) {
    std::vector<int> found;
    ELIGO_RETURN_IF_ERROR(
        Annotate(Gather(text, /*takes_lists=*/false, found), absl::StrCat("graph.", head)));
    const Shape& shape = graph_.nodes[found.front()].shape;
    if (ElementCount(shape) != size) {
      return NodeError(text, "without output layers the ", head, " needs ", size,
                       " values from it, but got ", ShapeToString(shape));
    }
    return Append({.name = absl::StrCat(head, ".output"),
                   .operation = op::Reshape{},
                   .inputs = found,
                   .shape = {size},
                   .kind = "flatten"});
  }

  absl::Status MakeManifests(DataType type) {
    std::vector<std::array<bool, kHeads>> reached(entries_.size());
    for (const Node& node : graph_.nodes) {
      for (const int entry : {node.weight, node.bias}) {
        if (entry == kNone) continue;
        for (const Head head : {kActor, kCritic}) reached[entry][head] |= node.feeds[head];
      }
    }
    for (size_t entry = 0; entry < entries_.size(); ++entry) {
      entries_[entry].critic_only = reached[entry][kCritic] && !reached[entry][kActor];
      entries_[entry].unset |= !reached[entry][kCritic] && !reached[entry][kActor];
    }
    ELIGO_ASSIGN_OR_RETURN(graph_.gradient, Manifest::Create(type, entries_));
    for (TensorInfo& entry : entries_) entry.unset = false;
    ELIGO_ASSIGN_OR_RETURN(graph_.parameters, Manifest::Create(type, entries_));
    return absl::OkStatus();
  }

  const v1::GraphSpec& spec_;
  const NodeNames& names_;
  const v1::Task& task_;
  double input_variance_;

  Graph graph_;
  std::vector<Origin> origins_;            // By index in the graph.
  std::vector<std::vector<int>> results_;  // By position in the spec, indexes in the graph.
  // The results of operations without tensors, by their attributes and inputs.
  std::map<std::pair<std::string, std::vector<int>>, std::vector<int>> pure_;
  std::map<std::string, int> parts_;  // Of the observation, by name.
  size_t split_results_ = 0;
  std::map<const v1::Node*, Tensors> owned_;
  std::vector<TensorInfo> entries_;  // Unset where frozen.
};

// The actor may take only slices of the observation that leave those arrays out, and the critic
// must take each.
absl::Status CheckCriticOnly(const Graph& graph, std::span<const ObservationPart> arrays) {
  for (const ObservationPart& array : arrays) {
    bool used = false;
    for (const Node& node : graph.nodes) {
      if (std::ranges::count(node.inputs, 0) == 0) continue;
      const auto* slice = std::get_if<op::Slice>(&node.operation);
      if (slice != nullptr && slice->axis + 1 == std::ssize(node.shape) &&
          !array.Overlaps(slice->start, slice->start + node.shape.back())) {
        continue;
      }
      used = true;
      if (!node.feeds[kActor]) continue;
      return NodeError(node.name, "it brings the part ", Quoted(array.key),
                       " to the actor, but env.critic_only has that part");
    }
    if (used) continue;
    return ModelError("env.critic_only has the part ", Quoted(array.key),
                      ", but no node brings it to the critic");
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> Build(const v1::ModelSpec& model, const v1::Task& task, DataType type,
                            const CriticOptions& critic, bool in_game) {
  const Shape observation(task.observation_shape().begin(), task.observation_shape().end());
  const auto& sizes = task.discrete().sizes();
  const int64_t amounts = ContinuousOf(task).low_size();
  const int64_t actor_size = std::accumulate(sizes.begin(), sizes.end(), amounts);
  const auto empty = [](int64_t size) { return size < 1; };
  if (std::ranges::any_of(observation, empty) || std::ranges::any_of(sizes, empty) ||
      empty(actor_size)) {
    return ModelError("the task has an empty observation or nothing to choose");
  }
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("the observation has", observation));
  ELIGO_RETURN_IF_ERROR(CheckShapeLimits("the task's actions need", {actor_size}));

  ELIGO_ASSIGN_OR_RETURN(const ModelInputs inputs,
                         ModelInputs::Of(task, critic.own_parts, in_game));
  ELIGO_ASSIGN_OR_RETURN(const v1::GraphSpec spec,
                         ExpandModel(model, actor_size, inputs, critic.deep));
  ELIGO_ASSIGN_OR_RETURN(const NodeNames names, NodeNames::Create(spec));
  if (model.has_graph()) {
    ELIGO_RETURN_IF_ERROR(Annotate(names.Resolve(model.graph().actor()).status(), "graph.actor"));
    ELIGO_RETURN_IF_ERROR(Annotate(names.Resolve(model.graph().critic()).status(), "graph.critic"));
  }
  ELIGO_ASSIGN_OR_RETURN(const std::vector<int> order, OrderNodes(spec, names));
  Builder builder(spec, names, model.input_variance(), task);
  for (const int position : order) ELIGO_RETURN_IF_ERROR(builder.Add(position));
  const double log_std = model.has_log_std() ? model.log_std() : DefaultLogStd(amounts);
  ELIGO_ASSIGN_OR_RETURN(Graph graph,
                         std::move(builder).Finish(actor_size, amounts, log_std, type));
  ELIGO_RETURN_IF_ERROR(CheckCriticOnly(graph, inputs.critic_only));
  return graph;
}

}  // namespace

absl::StatusOr<Graph> BuildGraph(const v1::ModelSpec& model, const v1::Task& task, DataType type,
                                 const CriticOptions& critic, bool in_game) {
  absl::StatusOr<Graph> graph = Build(model, task, type, critic, in_game);
  if (!graph.ok()) return Annotate(graph.status(), "model");
  return graph;
}

}  // namespace eligo
