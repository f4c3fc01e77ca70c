#include "worker/rollout/setup.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/algorithm.h"
#include "core/job/schedule.h"
#include "core/job/task.h"
#include "core/job/wording.h"
#include "worker/model/observation_parts.h"
#include "worker/model/soft_model.h"

namespace eligo {
namespace {

int64_t ObservationWidth(const JobSetup& setup) {
  return setup.spec.normalize().observations() ? setup.graph.observation_size() : 0;
}

// The same tensors in the manifest's order.
template <typename Real>
absl::StatusOr<TensorList> InOrderOf(const TensorList& given, const Manifest& manifest) {
  const Manifest& have = given.manifest();
  if (have.type() != manifest.type() || have.entries() != manifest.entries()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the policy has ", have.entries(), " tensors of ", NameOf(have.type()),
        ", but its model needs ", manifest.entries(), " of ", NameOf(manifest.type())));
  }
  for (const TensorInfo& needed : manifest.tensors()) {
    const std::optional<int> entry = have.Find(needed.name);
    if (!entry || have[*entry].shape != needed.shape || have[*entry].unset) {
      return absl::InvalidArgumentError(absl::StrCat("the policy lacks the tensor ",
                                                     Quoted(needed.name), " of shape ",
                                                     ShapeToString(needed.shape)));
    }
  }
  TensorList arranged = TensorList::Uninitialized(manifest);
  for (int entry = 0; entry < manifest.entries(); ++entry) {
    std::ranges::copy(given.Values<Real>(*have.Find(manifest[entry].name)),
                      arranged.MutableValues<Real>(entry).begin());
  }
  return arranged;
}

}  // namespace

absl::StatusOr<JobSetup> JobSetup::Create(const v1::JobSpec& spec, const v1::Task& task,
                                          const std::string& device,
                                          EnvironmentFactory make_environment) {
  JobSetup setup = {.spec = spec,
                    .make_environment = std::move(make_environment),
                    .task = task,
                    .config = {.envs = spec.rollout().envs_per_shard(),
                               .steps = spec.rollout().steps(),
                               .device = device}};
  ELIGO_ASSIGN_OR_RETURN(setup.graph, BuildJobGraph(spec, setup.task));
  if (spec.ppo().has_recompute_for_images() && !spec.ppo().recompute_for_images() &&
      std::ranges::any_of(ObservationArrays(task), &ObservationPart::image)) {
    setup.spec.mutable_ppo()->set_recompute_advantages(false);
  }
  ELIGO_ASSIGN_OR_RETURN(setup.uses, ObservationUses::Of(spec, setup.task, setup.graph));
  ELIGO_ASSIGN_OR_RETURN(setup.backend,
                         ChooseBackend(spec.execution().backend(), setup.graph, device));
  return setup;
}

absl::StatusOr<Weights> JobSetup::Arrange(Weights weights) const {
  ELIGO_ASSIGN_OR_RETURN(weights.parameters,
                         WithReal(graph.parameters.type(), [&]<typename Real>(Real) {
                           return InOrderOf<Real>(weights.parameters, graph.parameters);
                         }));
  ELIGO_RETURN_IF_ERROR(CheckWeights(weights));
  return weights;
}

absl::Status JobSetup::CheckWeights(const Weights& weights) const {
  ELIGO_RETURN_IF_ERROR(Annotate(weights.parameters.manifest().CheckSameEntries(graph.parameters),
                                 "the weights do not fit the model"));
  if (weights.parameters.manifest().total_size() != graph.parameters.total_size()) {
    return absl::InvalidArgumentError("the weights do not fit the model: a tensor is unset");
  }
  const Normalizer& normalizer = weights.normalizer;
  if (normalizer.observations.width() != ObservationWidth(*this) ||
      normalizer.returns.width() != ReturnWidth(spec)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the normaliser has statistics of ", normalizer.observations.width(),
        " observed values and ", normalizer.returns.width(), " return, but the job needs ",
        ObservationWidth(*this), " and ", ReturnWidth(spec)));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<CheckedEnvironment>> JobSetup::MakeEnvironments(
    const EnvRange& range, int stage) const {
  if (stages.empty()) return CheckedEnvironment::Create(make_environment, spec.env(), task, range);
  if (stage < 0 || stage >= std::ssize(stages))
    return absl::AbortedError("the job has no such stage");
  return CheckedEnvironment::Create(make_environment, stages[stage].env, stages[stage].task, range);
}

double JobSetup::Scheduled(const v1::Schedule& schedule, int64_t steps) const {
  return ScheduleValue(schedule, steps, spec.stop().steps());
}

double JobSetup::HeldNoise(int64_t steps) const {
  const v1::PpoSpec& ppo = spec.ppo();
  const bool too_many = ppo.has_held_noise_max_actions() &&
                        ContinuousOf(task).low_size() > ppo.held_noise_max_actions();
  return too_many ? 0 : Scheduled(ppo.held_noise(), steps);
}

}  // namespace eligo
