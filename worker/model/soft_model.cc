#include "worker/model/soft_model.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/base/status_macros.h"
#include "core/job/task.h"
#include "core/tensor/action_units.h"
#include "core/tensor/normalizer_rule.h"
#include "worker/model/build.h"
#include "worker/model/errors.h"
#include "worker/model/forms.h"
#include "worker/model/operations.h"

namespace eligo {
namespace {

// log σ is this times a sigmoid. At first, actions are about uniform.
constexpr double kLeastLogStd = -5;
constexpr double kFirstLogStd = -0.3;
constexpr double kFirstAlpha = 0.01;
constexpr double kLastLayerVariance = 1e-4;  // Times the fan-in.
// Stored runs and policies that leave out `sac.atoms` depend on these two.
constexpr int64_t kDefaultAtoms = 51;
// With more, the atoms of all options would cost several times the rest of the model.
constexpr int64_t kMostOptionsWithAtoms = 8;

int AddNode(Graph& graph, Node node) {
  node.feeds[kActor] = true;
  node.feeds[kCritic] = false;
  graph.nodes.push_back(std::move(node));
  return std::ssize(graph.nodes) - 1;
}

std::set<int> EntriesOf(const Graph& graph) {
  std::set<int> entries;
  for (const Node& node : graph.nodes) entries.insert({node.weight, node.bias});
  entries.erase(kNone);
  return entries;
}

// Takes the ordinary graph of a job's model apart, and gives it the outputs that SAC needs.
class SoftBuilder {
 public:
  SoftBuilder(const Graph& base, const v1::JobSpec& job)
      : base_(base), spec_(job.sac()), keeps_unused_(job.model().has_weights()) {}

  absl::StatusOr<Graph> Build(const v1::Task& task) && {
    model_.actor = Cut(base_.policy.front());
    model_.features = Cut(base_.nodes[base_.value].inputs.front());
    SetShape(task);
    ELIGO_RETURN_IF_ERROR(CheckShapeLimits("the critics take", {model_.shape.input()}));
    ELIGO_RETURN_IF_ERROR(CheckShapeLimits("the critics give", {model_.shape.output()}));
    if (model_.shape.amounts > 0) AddLogStd();
    AddTwins();
    for (const Graph* critic : {&model_.features, &model_.twins}) {
      for (const int entry : EntriesOf(*critic)) entries_[entry].critic_only = true;
    }
    model_.log_alpha = AddTensor("log_alpha", {2}, {.mean = std::log(kFirstAlpha)});

    // A module's other tensors stay in the policy, so that its whole state comes back.
    for (int entry = 0; keeps_unused_ && entry < base_.gradient.entries(); ++entry) {
      if (base_.gradient[entry].unset) Import(entry);
    }

    const auto learned = [&](int entry) { return !entries_[entry].unset; };
    if (std::ranges::any_of(EntriesOf(model_.features), learned)) {
      model_.target_features = TargetOf(model_.features);
      model_.twins.differentiates_input = true;
    }
    model_.target_twins = TargetOf(model_.twins);
    model_.upkeep.set_target_rate(spec_.target_rate());
    model_.judge = model_.twins;
    model_.judge.differentiates_input = model_.shape.amounts > 0;
    for (Node& node : model_.judge.nodes) {
      if (auto* norm = std::get_if<op::BatchNorm>(&node.operation)) norm->from_batch = false;
    }
    return Finish();
  }

 private:
  void SetShape(const v1::Task& task) {
    const auto& sizes = task.discrete().sizes();
    const int64_t options = std::accumulate(sizes.begin(), sizes.end(), int64_t{0});
    const int64_t atoms = options > kMostOptionsWithAtoms ? 1 : kDefaultAtoms;
    model_.shape = {.features = model_.features.policy_size(),
                    .amounts = ContinuousOf(task).low_size(),
                    .one_hots = sizes.size() > 1 ? options : 0,
                    .options = std::max<int64_t>(options, 1),
                    .atoms = spec_.has_atoms() ? spec_.atoms() : atoms};
  }

  int AddTensor(std::string name, Shape shape, Initializer initializer, bool frozen = false) {
    entries_.push_back({.name = std::move(name), .shape = std::move(shape), .unset = frozen});
    initializers_.push_back(initializer);
    return std::ssize(entries_) - 1;
  }

  // The entry here for one of the ordinary graph.
  int Import(int entry) {
    if (entry == kNone) return kNone;
    if (!imported_.contains(entry)) {
      const TensorInfo& info = base_.gradient[entry];
      imported_[entry] = AddTensor(info.name, info.shape, base_.initializers[entry], info.unset);
    }
    return imported_.at(entry);
  }

  // All that a node of the ordinary graph depends on.
  Graph Cut(int output) {
    std::vector<bool> needed(output + 1);
    needed.front() = needed.back() = true;
    for (int i = output; i > 0; --i) {
      for (const int input : base_.nodes[i].inputs) needed[input] = needed[input] || needed[i];
    }
    Graph part;
    std::vector<int> moved_to(output + 1);
    for (int i = 0; i <= output; ++i) {
      if (!needed[i]) continue;
      Node node = base_.nodes[i];
      for (int& input : node.inputs) input = moved_to[input];
      node.weight = Import(node.weight);
      node.bias = Import(node.bias);
      moved_to[i] = AddNode(part, std::move(node));
    }
    part.policy = {moved_to[output]};
    return part;
  }

  int AddLinear(Graph& graph, const std::string& name, int input, int64_t size, double variance,
                std::optional<double> bias) {
    const int64_t fan_in = graph.nodes[input].shape.back();
    return AddNode(graph,
                   {.name = name,
                    .operation = op::Linear{},
                    .inputs = {input},
                    .shape = {size},
                    .weight = AddTensor(name + ".weight", {size, fan_in},
                                        {.deviation = std::sqrt(variance / fan_in)}),
                    .bias = bias ? AddTensor(name + ".bias", {size}, {.mean = *bias}) : kNone,
                    .kind = "linear"});
  }

  // Of one that has no tensors, and keeps its input's shape.
  static int AddAfter(Graph& graph, int input, const std::string& kind, Operation operation) {
    const Node& before = graph.nodes[input];
    return AddNode(graph, {.name = before.name + "." + kind,
                           .operation = std::move(operation),
                           .inputs = {input},
                           .shape = before.shape,
                           .kind = kind});
  }

  // Beside the actor's output layer.
  void AddLogStd() {
    Graph& actor = model_.actor;
    int node = AddLinear(actor, "actor.log_std", actor.nodes[actor.policy.front()].inputs.front(),
                         model_.shape.amounts, kLastLayerVariance,
                         -std::log(kLeastLogStd / kFirstLogStd - 1));
    node = AddAfter(actor, node, "sigmoid", op::Activation::kSigmoid);
    actor.policy.push_back(AddAfter(actor, node, "weighted_sum", op::WeightedSum{{kLeastLogStd}}));
  }

  int AddHidden(const std::string& name, int input, int64_t size) {
    Graph& twins = model_.twins;
    const bool normalized = spec_.batch_norm();
    int node =
        AddLinear(twins, name, input, size, 1, normalized ? std::nullopt : std::optional(0.0));
    if (normalized) {
      model_.upkeep.add_unit_rows(twins.nodes[node].weight);
      node = AddAfter(twins, node, "batch_norm", op::BatchNorm{.from_batch = true});
      twins.nodes[node].weight = AddTensor(name + ".statistics", {2, size}, {.mean = 1});
      twins.nodes[node].bias = AddTensor(name + ".bias", {size}, {});
      model_.upkeep.add_statistics(twins.nodes[node].weight);
    }
    return AddAfter(twins, node, "relu", op::Activation::kRelu);
  }

  void AddTwins() {
    Graph& twins = model_.twins;
    AddNode(twins, {.name = "features and action",
                    .operation = op::Observation{},
                    .shape = {model_.shape.input()},
                    .kind = "concat"});
    for (const int twin : {0, 1}) {
      int node = 0;
      for (int layer = 0; const int32_t size : spec_.critic_hidden().values()) {
        node = AddHidden(absl::StrCat("twin", twin, ".", layer++), node, size);
      }
      twins.policy.push_back(AddLinear(twins, absl::StrCat("twin", twin, ".output"), node,
                                       model_.shape.output() / 2, kLastLayerVariance, 0));
    }
  }

  // The same function, of tensors that follow the learned ones.
  Graph TargetOf(Graph graph) {
    std::map<int, int> targets;
    for (const int entry : EntriesOf(graph)) {
      const TensorInfo info = entries_[entry];
      if (info.unset || std::ranges::count(model_.upkeep.statistics(), entry) > 0) continue;
      targets[entry] = AddTensor("target." + info.name, info.shape, {.copy_of = entry}, true);
      model_.upkeep.add_targets(targets[entry]);
      model_.upkeep.add_sources(entry);
    }
    for (Node& node : graph.nodes) {
      for (int* entry : {&node.weight, &node.bias}) {
        if (targets.contains(*entry)) *entry = targets.at(*entry);
      }
    }
    graph.differentiates_input = false;
    return graph;
  }

  absl::Status SetManifests(Graph& graph, const std::set<int>& learned) const {
    std::vector<TensorInfo> entries = entries_;
    for (int i = 0; i < std::ssize(entries); ++i) entries[i].unset |= !learned.contains(i);
    ELIGO_ASSIGN_OR_RETURN(graph.gradient, Manifest::Create(base_.parameters.type(), entries));
    for (TensorInfo& entry : entries) entry.unset = false;
    ELIGO_ASSIGN_OR_RETURN(graph.parameters, Manifest::Create(base_.parameters.type(), entries));
    return absl::OkStatus();
  }

  absl::StatusOr<Graph> Finish() {
    std::set<int> of_actor = EntriesOf(model_.actor);
    std::erase_if(of_actor, [&](int entry) { return entries_[entry].critic_only; });
    ELIGO_RETURN_IF_ERROR(SetManifests(model_.actor, of_actor));
    ELIGO_RETURN_IF_ERROR(SetManifests(model_.features, EntriesOf(model_.features)));
    ELIGO_RETURN_IF_ERROR(SetManifests(model_.twins, EntriesOf(model_.twins)));
    ELIGO_RETURN_IF_ERROR(SetManifests(model_.target_twins, {}));
    ELIGO_RETURN_IF_ERROR(SetManifests(model_.judge, {}));
    if (model_.target_features) ELIGO_RETURN_IF_ERROR(SetManifests(*model_.target_features, {}));

    Graph whole = model_.actor;
    ELIGO_ASSIGN_OR_RETURN(whole.gradient, Manifest::Create(base_.parameters.type(), entries_));
    whole.initializers = std::move(initializers_);
    whole.soft = std::make_shared<const SoftModel>(std::move(model_));
    return whole;
  }

  const Graph& base_;
  const v1::SacSpec& spec_;
  const bool keeps_unused_;
  SoftModel model_;
  std::vector<TensorInfo> entries_;  // Unset where they get no gradient.
  std::vector<Initializer> initializers_;
  std::map<int, int> imported_;
};

}  // namespace

double AtomValue(int64_t atom, int64_t atoms) {
  return kValueRange * (2.0 * atom / (atoms - 1) - 1);
}

absl::Status CheckSoftActions(const v1::Task& task) {
  const v1::ContinuousActions& box = ContinuousOf(task);
  for (int i = 0; i < std::min(box.low_size(), box.high_size()); ++i) {
    if (!ActionUnits(box.low(i), box.high(i)).IsOpen(/*version=*/2)) continue;
    return ModelError("sac needs two real bounds for each continuous action, but action ", i,
                      " is from ", box.low(i), " to ", box.high(i),
                      "; give the action space its true bounds, or use ppo");
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> BuildJobGraph(const v1::JobSpec& spec, const v1::Task& task) {
  const bool wide = spec.execution().precision() == v1::PRECISION_FLOAT64;
  const auto& own_parts = spec.env().critic_only();
  ELIGO_ASSIGN_OR_RETURN(
      Graph base, BuildGraph(spec.model(), task, wide ? DataType::kFloat64 : DataType::kFloat32,
                             {{own_parts.begin(), own_parts.end()}, /*deep=*/spec.has_sac()},
                             spec.env().has_pettingzoo()));
  if (!spec.has_sac()) return base;
  ELIGO_RETURN_IF_ERROR(CheckSoftActions(task));
  if (spec.sac().critic_hidden().values_size() > kMaxNodes / 8) {
    return ModelError("sac.critic_hidden has more layers than the limit of ", kMaxNodes / 8);
  }
  absl::StatusOr<Graph> graph = SoftBuilder(base, spec).Build(task);
  if (!graph.ok()) return Annotate(graph.status(), "model");
  return graph;
}

}  // namespace eligo
