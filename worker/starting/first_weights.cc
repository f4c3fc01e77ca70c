#include "worker/starting/first_weights.h"

#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <vector>

#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/formats/safetensors.h"
#include "core/job/algorithm.h"
#include "worker/games/game.h"
#include "worker/model/errors.h"
#include "worker/model/initial_weights.h"
#include "worker/model/observation_uses.h"
#include "worker/model/soft_model.h"
#include "worker/starting/warm_start.h"

namespace eligo {
namespace {

Normalizer BlankNormalizer(const v1::JobSpec& spec, const Graph& graph) {
  const std::vector<double> zeros(spec.normalize().observations() ? graph.observation_size() : 0);
  const bool first = spec.normalize().version() == 1;
  return {.observations = first ? Moments(zeros.size()) : Moments::FromParts(0, zeros, zeros),
          .returns = Moments(ReturnWidth(spec))};
}

// The model must have each of the file's tensors.
absl::Status TakeTensors(std::string_view bytes, const Graph& graph, TensorList& parameters) {
  ELIGO_ASSIGN_OR_RETURN(const Safetensors file, ParseSafetensors(bytes));
  for (const auto& named : file.tensors) {
    const std::string& name = named.first;
    const StoredTensor& tensor = named.second;
    const std::optional<int> entry = graph.parameters.Find(name);
    if (!entry || graph.parameters[*entry].shape != tensor.shape) {
      return ModelError("the model has no tensor ", Quoted(name), " of shape ",
                        ShapeToString(tensor.shape));
    }
    ELIGO_RETURN_IF_ERROR(WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
      return tensor.CopyTo(parameters.MutableValues<Real>(*entry));
    }));
  }
  if (const auto fault = parameters.FindNonFinite()) return ModelError(Printable(*fault));
  MakeCopies(graph, parameters);
  return absl::OkStatus();
}

// A game starts only from a policy with the same roles.
absl::StatusOr<Weights> TakeRoles(const Game& game, std::string_view bytes,
                                  const Normalizer& blank) {
  ELIGO_ASSIGN_OR_RETURN(const Policy old, ParsePolicy(bytes));
  const Roles roles = RolesOf(old.spec, old.task.game()).value_or(Roles());
  if (!std::ranges::equal(roles, game.described, [](const v1::Role& one, const v1::Role& other) {
        return google::protobuf::util::MessageDifferencer::Equals(one, other);
      })) {
    return ModelError(
        "its agents, their spaces or the policies that they share are not this job's");
  }
  if (old.weights.parameters.manifest().entries() != game.table.graph.parameters.entries() ||
      old.spec.normalize().actions() != game.table.spec.normalize().actions()) {
    return ModelError("its model or its normalize.actions is not this job's");
  }
  return ParseInitialWeights(bytes, game.table.graph.parameters, blank);
}

absl::Status AboutInitFile(const absl::Status& status, std::string_view name) {
  return Annotate(status, absl::StrCat("model.init_from", name.empty() ? "" : ": ", name));
}

absl::StatusOr<Weights> FirstWeightsOfGame(const v1::JobSpec& spec, const v1::Task& task,
                                           const JobFiles& files, std::string_view init_name) {
  ELIGO_ASSIGN_OR_RETURN(const Game game, Game::Create({.spec = spec, .task = task}, "cpu"));
  std::vector<TensorList> parameters;
  std::vector<Moments> observations;
  for (const Game::Role& role : game.roles) {
    ELIGO_ASSIGN_OR_RETURN(const Weights own, FirstWeights(role.setup.spec, role.setup.task, {}));
    parameters.push_back(own.parameters);
    observations.push_back(own.normalizer.observations);
  }
  const Normalizer blank = {Game::Join(0, observations), Moments(ReturnWidth(spec))};
  if (!spec.model().has_init_from())
    return Weights{Game::Join(game.table.graph.parameters, parameters), blank};
  absl::StatusOr<Weights> old = TakeRoles(game, files[kInitFile].bytes(), blank);
  if (!old.ok()) return AboutInitFile(old.status(), init_name);
  return old;
}

}  // namespace

absl::StatusOr<Weights> FirstWeights(const v1::JobSpec& spec, const v1::Task& task,
                                     const JobFiles& files, std::string_view init_name) {
  if (task.has_game()) return FirstWeightsOfGame(spec, task, files, init_name);
  ELIGO_ASSIGN_OR_RETURN(const Graph graph, BuildJobGraph(spec, task));
  ELIGO_ASSIGN_OR_RETURN(const ObservationUses uses, ObservationUses::Of(spec, task, graph));
  Weights weights = {InitialParameters(graph, spec.seed()), BlankNormalizer(spec, graph)};
  if (spec.model().has_weights()) {
    ELIGO_RETURN_IF_ERROR(Annotate(
        TakeTensors(files[kWeightsFile].bytes(), graph, weights.parameters), "model.weights"));
  }
  if (spec.model().has_init_from()) {
    absl::StatusOr<Weights> warm = WarmStart(spec, task, files[kInitFile].bytes(), weights);
    if (!warm.ok()) return AboutInitFile(warm.status(), init_name);
    weights = *std::move(warm);
  }
  for (size_t i = 0; i < uses.raw.size(); ++i) {
    if (uses.raw[i]) weights.normalizer.observations.Set(i, 0, Spread::kRawVariance);
  }
  return weights;
}

}  // namespace eligo
