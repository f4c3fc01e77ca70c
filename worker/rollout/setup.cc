#include "worker/rollout/setup.h"

#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/algorithm.h"
#include "core/job/schedule.h"
#include "worker/model/soft_model.h"

namespace eligo {
namespace {

int64_t ObservationWidth(const JobSetup& setup) {
  return setup.spec.normalize().observations() ? setup.graph.observation_size() : 0;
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
  ELIGO_ASSIGN_OR_RETURN(setup.uses, ObservationUses::Of(spec, setup.task, setup.graph));
  ELIGO_ASSIGN_OR_RETURN(setup.backend,
                         ChooseBackend(spec.execution().backend(), setup.graph, device));
  return setup;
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

double JobSetup::Scheduled(const v1::Schedule& schedule, int64_t steps) const {
  return ScheduleValue(schedule, steps, spec.stop().steps());
}

}  // namespace eligo
