#include "worker/starting/warm_start.h"

#include <fnmatch.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "core/base/status_macros.h"
#include "core/job/actions.h"
#include "core/job/algorithm.h"
#include "core/job/model.h"
#include "core/tensor/strays.h"
#include "worker/envs/matching.h"
#include "worker/envs/widths.h"
#include "worker/model/errors.h"
#include "worker/model/initial_weights.h"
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
  if (Moves(matching.observation) || Moves(matching.options) || Moves(matching.amounts) ||
      ActionUnitsOf(source.task, source.spec.normalize()) !=
          ActionUnitsOf(task, spec.normalize())) {
    return ModelError(
        "under sac, the spaces must have the policy's order of keys and its bounds of actions");
  }
  return absl::OkStatus();
}

absl::Status CheckCanTeach(const v1::JobSpec& spec, const v1::Task& task, const Policy& source) {
  const std::string prefix =
      absl::StrCat("it was trained by ", AlgorithmName(source.spec), " with another model, so ",
                   AlgorithmName(spec), " has to learn its actions, and that needs ");
  if (IsRecurrent(source.spec.model()) || IsRecurrent(spec.model())) {
    return ModelError(prefix, "models without a min_gru; give the job the policy's model");
  }
  if (Widths(source.task).observation != Widths(task).observation) {
    return ModelError(prefix, "the policy's observation and env.history");
  }
  if (spec.optimizer().critic_first_steps() > 0) return absl::OkStatus();
  return ModelError(prefix, "optimizer.critic_first_steps above 0");
}

// The entries that `model.init_tensors` names. SAC's targets follow their sources instead.
absl::StatusOr<std::vector<TensorInfo>> ChooseTensors(const v1::ModelSpec& model,
                                                      const Graph& graph) {
  std::vector<TensorInfo> chosen;
  std::vector<bool> used(model.init_tensors_size());
  for (int entry = 0; entry < graph.parameters.entries(); ++entry) {
    bool wanted = false;
    for (int i = 0; i < model.init_tensors_size(); ++i) {
      if (fnmatch(model.init_tensors(i).c_str(), graph.parameters[entry].name.c_str(), 0) != 0)
        continue;
      used[i] = wanted = true;
    }
    if (wanted && graph.initializers[entry].copy_of == kNone)
      chosen.push_back(graph.parameters[entry]);
  }
  const auto idle = std::ranges::find(used, false);
  if (idle == used.end()) return chosen;
  return ModelError("model.init_tensors has ", Quoted(model.init_tensors(idle - used.begin())),
                    ", which matches none of the model's tensors; `eligo check` lists them");
}

// Those tensors and the observations' statistics are the file's. The critic's unit starts afresh.
absl::StatusOr<Weights> TakePart(std::string_view file, std::vector<TensorInfo> tensors,
                                 const Graph& graph, Weights fresh) {
  ELIGO_ASSIGN_OR_RETURN(const Manifest manifest,
                         Manifest::Create(graph.parameters.type(), std::move(tensors)));
  ELIGO_ASSIGN_OR_RETURN(const Weights part, ParseInitialWeights(file, manifest, fresh.normalizer));
  WithReal(manifest.type(), [&]<typename Real>(Real) {
    for (int entry = 0; entry < manifest.entries(); ++entry) {
      std::ranges::copy(
          part.parameters.Values<Real>(entry),
          fresh.parameters.MutableValues<Real>(*graph.parameters.Find(manifest[entry].name))
              .begin());
    }
  });
  MakeCopies(graph, fresh.parameters);
  fresh.normalizer.observations = part.normalizer.observations;
  return fresh;
}

// A constant may have another value in the new task. Its weights were never trained, so it must not
// look as if it had varied.
void ForgetConstants(Moments& observations) {
  for (int64_t i = 0; i < observations.width(); ++i) {
    if (observations[i].variance == 0) observations.Set(i, kForgottenMean, 0);
  }
}

// For a job that takes only some tensors, or that the policy teaches.
absl::StatusOr<Weights> StartInPart(const v1::JobSpec& spec, const v1::Task& task,
                                    const Graph& graph, const std::optional<Policy>& source,
                                    std::string_view file, Weights fresh) {
  ELIGO_ASSIGN_OR_RETURN(std::vector<TensorInfo> tensors, ChooseTensors(spec.model(), graph));
  if (source) {
    v1::Task trained = source->task;
    if (!tensors.empty()) {  // Its actions may be any.
      trained = task;
      *trained.mutable_observation_space() = source->task.observation_space();
    }
    ELIGO_ASSIGN_OR_RETURN(const Matching matching, MatchForStart(trained, task));
    if (Moves(matching.observation) || Moves(matching.options) || Moves(matching.amounts)) {
      return ModelError(
          "with model.init_tensors, or between algorithms, the keys of the spaces must "
          "be in the policy's order");
    }
    if (tensors.empty()) ELIGO_RETURN_IF_ERROR(CheckCanTeach(spec, task, *source));
  }
  if (tensors.empty() &&
      !(spec.normalize().observations() && source && source->spec.normalize().observations())) {
    return fresh;
  }
  return TakePart(file, std::move(tensors), graph, std::move(fresh));
}

absl::StatusOr<Weights> StartInWhole(const v1::JobSpec& spec, const v1::Task& task,
                                     const Graph& graph, const std::optional<Policy>& source,
                                     std::string_view file, const Normalizer& blank) {
  // First, since a missing key says more than the shape of a tensor.
  ELIGO_ASSIGN_OR_RETURN(const Matching matching,
                         source ? MatchForStart(source->task, task) : Matching());
  if (source && spec.has_sac())
    ELIGO_RETURN_IF_ERROR(CheckSoftStart(spec, task, *source, matching));
  ELIGO_ASSIGN_OR_RETURN(Weights weights, ParseInitialWeights(file, graph.parameters, blank));
  if (source) {
    ELIGO_RETURN_IF_ERROR(
        AdaptToObservation(spec, task, graph, *source, matching.observation, weights));
    ELIGO_RETURN_IF_ERROR(AdaptToActions(spec, task, graph, *source, matching, weights.parameters));
  }
  return weights;
}

}  // namespace

bool IsOtherActor(const v1::JobSpec& spec, const Graph& graph, const Policy& source) {
  if (!spec.model().init_tensors().empty() ||
      spec.algorithm_case() == source.spec.algorithm_case()) {
    return false;
  }
  const absl::StatusOr<Graph> before = BuildJobGraph(source.spec, source.task);
  const auto same = [](const Node& one, const Node& other) {
    return one.name == other.name && one.kind == other.kind && one.shape == other.shape;
  };
  return spec.has_sac() || source.spec.has_sac() ||
         (before.ok() && !std::ranges::equal(before->nodes, graph.nodes, same));
}

absl::StatusOr<Weights> WarmStart(const v1::JobSpec& spec, const v1::Task& task,
                                  std::string_view file, Weights fresh) {
  ELIGO_ASSIGN_OR_RETURN(const Graph graph, BuildJobGraph(spec, task));
  ELIGO_ASSIGN_OR_RETURN(const std::optional<Policy> source, ParsePolicyMetadata(file));
  const bool in_part =
      !spec.model().init_tensors().empty() || (source && IsOtherActor(spec, graph, *source));
  ELIGO_ASSIGN_OR_RETURN(Weights weights,
                         in_part ? StartInPart(spec, task, graph, source, file, std::move(fresh))
                                 : StartInWhole(spec, task, graph, source, file, fresh.normalizer));
  Moments& observations = weights.normalizer.observations;
  if (source && observations.count() > 0) {
    ELIGO_RETURN_IF_ERROR(AdaptToVersion(source->spec.normalize().version(),
                                         spec.normalize().version(), observations));
    if (spec.normalize().version() > 1) ForgetConstants(observations);
  }
  // The releases that had only the first normaliser gave every job a log_std, chosen or not.
  const bool chosen = spec.model().has_log_std() && spec.normalize().version() > 1;
  if (const auto entry = graph.parameters.Find("actor.log_std");
      entry && chosen && !spec.has_sac()) {
    WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
      std::ranges::fill(weights.parameters.MutableValues<Real>(*entry),
                        static_cast<Real>(spec.model().log_std()));
    });
  }
  return weights;
}

}  // namespace eligo
