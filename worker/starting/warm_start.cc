#include "worker/starting/warm_start.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "core/job/algorithm.h"
#include "worker/envs/matching.h"
#include "worker/envs/widths.h"
#include "worker/model/errors.h"
#include "worker/model/soft_model.h"
#include "worker/starting/reordering.h"

namespace eligo {
namespace {

// A Box of another size is left to the tensors' shapes, since some models take any.
absl::StatusOr<Matching> MatchForStart(v1::Task trained, const v1::Task& task) {
  if (trained.observation_space().has_box() && task.observation_space().has_box() &&
      Widths(trained).observation != Widths(task).observation) {
    trained.clear_observation_space();
  }
  return MatchTasks(trained, task);
}

Moments Reordered(const Moments& moments, const Permutation& places) {
  if (moments.width() == 0) return moments;
  std::vector<double> mean;
  std::vector<double> variance;
  for (const int64_t place : places) {
    mean.push_back(moments.mean()[place]);
    variance.push_back(moments.variance()[place]);
  }
  return Moments::FromParts(moments.count(), mean, variance);
}

absl::Status AdaptToObservation(const v1::JobSpec& spec, v1::Task task, const Graph& graph,
                                const Policy& source, const Permutation& places, Weights& weights) {
  if (places.empty()) return absl::OkStatus();
  *task.mutable_observation_space() = source.task.observation_space();
  ELIGO_ASSIGN_OR_RETURN(const Graph before, BuildJobGraph(spec, task));
  weights.normalizer.observations = Reordered(weights.normalizer.observations, places);
  return FollowObservation(before, graph, places, weights.parameters);
}

// Changes the variances so that the job's version of the normaliser divides by what the policy's
// did. What never varied is left to the job's.
absl::Status AdaptToVersion(int before, int now, Moments& observations) {
  for (int64_t i = 0; before != now && i < observations.width(); ++i) {
    const Spread seen = observations[i];
    if (seen.variance <= 0) continue;
    const double variance = seen.variance + (before == 1 ? kVersion1Epsilon : -kVersion1Epsilon);
    if (variance < 0) {
      return ModelError("its observation[", i,
                        "] varies too little for normalize.version: 1; set that to ", before);
    }
    observations.Set(i, seen.mean, variance);
  }
  return absl::OkStatus();
}

// The Linear that has a row for each of the actor's outputs, and serves nothing else.
const Node* FindOutputLayer(const Graph& graph) {
  int at = graph.policy.front();
  for (int users = 0;; users = 1) {
    const Node& node = graph.nodes[at];
    const auto takes = [&](const Node& other) { return std::ranges::count(other.inputs, at) > 0; };
    if (at == graph.value || std::ranges::count_if(graph.nodes, takes) != users) return nullptr;
    if (!std::holds_alternative<op::Reshape>(node.operation)) break;
    at = node.inputs.front();
  }
  const Node& node = graph.nodes[at];
  const bool fits = std::holds_alternative<op::Linear>(node.operation) &&
                    ElementCount(node.shape) == node.shape.back() &&
                    std::ranges::count(graph.nodes, node.weight, &Node::weight) == 1;
  return fits ? &node : nullptr;
}

// From the policy's units of an action to the job's: factor · action + shift.
struct Conversion {
  // An action that is now a constant needs none.
  Conversion(const ActionUnits& before, const ActionUnits& now)
      : factor(now.scale == 0 ? 1 : before.scale / now.scale),
        shift(now.scale == 0 ? 0 : (before.centre - now.centre) / now.scale) {}

  double factor;
  double shift;
};

// The means are the layer's last outputs.
template <typename Real>
void Convert(std::span<const Conversion> conversions, const Node& layer, int log_std,
             TensorList& parameters) {
  const size_t outputs = layer.shape.back();
  const size_t inputs = parameters.manifest().size(layer.weight) / outputs;
  for (size_t i = 0; i < conversions.size(); ++i) {
    const auto [factor, shift] = conversions[i];
    const size_t row = outputs - conversions.size() + i;
    for (Real& weight :
         parameters.MutableValues<Real>(layer.weight).subspan(row * inputs, inputs)) {
      weight *= factor;
    }
    if (layer.bias != kNone) {
      Real& bias = parameters.MutableValues<Real>(layer.bias)[row];
      bias = factor * bias + shift;
    }
    // One that was a constant has all to learn, and needs its noise.
    if (factor > 0) parameters.MutableValues<Real>(log_std)[i] += std::log(factor);
  }
}

absl::Status AdaptToActions(const v1::JobSpec& spec, const v1::Task& task, const Graph& graph,
                            const Policy& source, const Matching& matching,
                            TensorList& parameters) {
  const std::vector<ActionUnits> before = ActionUnitsOf(source.task, source.spec.normalize());
  const int64_t options = Widths(task).options;
  Permutation outputs;
  for (int64_t i = 0; i < options; ++i) outputs.push_back(PlaceOf(matching.options, i));
  std::vector<Conversion> conversions;
  bool scales = false;
  bool shifts = false;
  for (const ActionUnits& now : ActionUnitsOf(task, spec.normalize())) {
    const int64_t place = PlaceOf(matching.amounts, std::ssize(conversions));
    outputs.push_back(options + place);
    const Conversion& conversion = conversions.emplace_back(before[place], now);
    scales |= conversion.factor != 1;
    shifts |= conversion.shift != 0;
  }
  if (!Moves(outputs) && !scales && !shifts) return absl::OkStatus();

  const Node* layer = FindOutputLayer(graph);
  if (layer == nullptr || (shifts && layer->bias == kNone)) {
    return ModelError(
        Moves(outputs) ? "the action's keys are in another order than the policy's"
                       : "the action's bounds or normalize.actions differ from the policy's",
        ", and the actor has no output layer of its own, with a bias, that could follow; keep the "
        "policy's action space and normalize.actions");
  }
  ReorderTensor(parameters, layer->weight, outputs, graph.parameters[layer->weight].shape.back());
  if (layer->bias != kNone) ReorderTensor(parameters, layer->bias, outputs);
  if (conversions.empty()) return absl::OkStatus();
  const int log_std = graph.nodes[graph.policy.back()].weight;
  ReorderTensor(parameters, log_std, matching.amounts);
  WithReal(graph.parameters.type(),
           [&]<typename Real>(Real) { Convert<Real>(conversions, *layer, log_std, parameters); });
  if (!parameters.FindNonFinite()) return absl::OkStatus();
  return ModelError("the action's bounds are too far from the policy's to convert its weights");
}

// The critics of `sac` take actions and its actor squashes them, so neither converts.
absl::Status CheckSoftStart(const v1::JobSpec& spec, const v1::Task& task, const Policy& source,
                            const Matching& matching) {
  if (!spec.has_sac() && !source.spec.has_sac()) return absl::OkStatus();
  if (spec.has_sac() != source.spec.has_sac()) {
    return ModelError("it was trained by ", AlgorithmName(source.spec),
                      ", whose model differs from that of ", AlgorithmName(spec), "; go on with ",
                      AlgorithmName(source.spec));
  }
  if (Moves(matching.observation) || Moves(matching.options) || Moves(matching.amounts) ||
      ActionUnitsOf(source.task, source.spec.normalize()) !=
          ActionUnitsOf(task, spec.normalize())) {
    return ModelError(
        "under sac, the spaces must have the policy's order of keys and its bounds of actions");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Weights> WarmStart(const v1::JobSpec& spec, const v1::Task& task,
                                  std::string_view file) {
  ELIGO_ASSIGN_OR_RETURN(const Graph graph, BuildJobGraph(spec, task));
  ELIGO_ASSIGN_OR_RETURN(const std::optional<Policy> source, ParsePolicyMetadata(file));
  // First, since a missing key says more than the shape of a tensor.
  ELIGO_ASSIGN_OR_RETURN(const Matching matching,
                         source ? MatchForStart(source->task, task) : Matching());
  const Normalizer blank{Moments(spec.normalize().observations() ? graph.observation_size() : 0),
                         Moments(ReturnWidth(spec))};
  if (source) ELIGO_RETURN_IF_ERROR(CheckSoftStart(spec, task, *source, matching));
  ELIGO_ASSIGN_OR_RETURN(Weights weights, ParseInitialWeights(file, graph.parameters, blank));
  if (source) {
    ELIGO_RETURN_IF_ERROR(AdaptToVersion(source->spec.normalize().version(),
                                         spec.normalize().version(),
                                         weights.normalizer.observations));
    ELIGO_RETURN_IF_ERROR(
        AdaptToObservation(spec, task, graph, *source, matching.observation, weights));
    ELIGO_RETURN_IF_ERROR(AdaptToActions(spec, task, graph, *source, matching, weights.parameters));
  }
  // The releases that had only the first normaliser gave every job a log_std, chosen or not.
  const bool chosen = spec.model().has_log_std() && spec.normalize().version() > 1;
  if (const auto entry = graph.parameters.Find("actor.log_std"); entry && chosen) {
    WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
      std::ranges::fill(weights.parameters.MutableValues<Real>(*entry),
                        static_cast<Real>(spec.model().log_std()));
    });
  }
  return weights;
}

}  // namespace eligo
