#include "worker/learn/plan.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/manifest_proto.h"
#include "core/status_macros.h"
#include "worker/export/onnx_policy.h"
#include "worker/learn/device_shard.h"
#include "worker/learn/trace_shard.h"
#include "worker/model/build.h"
#include "worker/model/initial_weights.h"

namespace eligo {
namespace {

// Saturates low enough that the figures of a job's 4,096 shards can be added twice over.
int64_t ToBytes(double estimate) { return static_cast<int64_t>(std::min(estimate, 0x1p49)); }

int64_t ObservationWidth(const JobSetup& setup) {
  return setup.spec.normalize().observations() ? setup.graph.observation_size() : 0;
}

int64_t ReturnWidth(const JobSetup& setup) { return setup.spec.normalize().rewards() ? 1 : 0; }

class TraceProgram final : public Program {
 public:
  explicit TraceProgram(std::shared_ptr<const JobSetup> setup) : setup_(std::move(setup)) {
    *blueprint_.mutable_task() = setup_->task;
    *blueprint_.mutable_parameters() = ToProto(setup_->graph.parameters);
    *blueprint_.mutable_gradient() = ToProto(setup_->graph.gradient);
    blueprint_.set_backend(setup_->backend.name());
    blueprint_.set_shard_memory_bytes(
        ToBytes(on_device() ? EstimateDeviceMemory(*setup_) : EstimateShardMemory(*setup_)));
    blueprint_.set_shard_state_bytes(ToBytes(EstimateShardState(*setup_)));
    blueprint_.set_onnx_outline(OnnxOutline(setup_->spec, setup_->task, setup_->graph));
  }

  const v1::Blueprint& blueprint() const override { return blueprint_; }

  Weights InitialWeights() const override {
    return {.parameters = InitialParameters(setup_->graph, setup_->spec.seed()),
            .normalizer = {.observations = Moments(ObservationWidth(*setup_)),
                           .returns = Moments(ReturnWidth(*setup_))}};
  }

  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index, const Buffer& state) const override {
    if (const int shards = setup_->spec.rollout().shards(); index < 0 || index >= shards) {
      return absl::InvalidArgumentError(
          absl::StrCat("there is no shard ", index, " in a job of ", shards));
    }
    absl::StatusOr<std::unique_ptr<Shard>> shard =
        (on_device() ? StartDeviceShard : StartTraceShard)(setup_, index, state);
    if (!shard.ok()) return Annotate(shard.status(), absl::StrCat("shard ", index));
    return shard;
  }

 private:
  bool on_device() const { return setup_->config.device != "cpu"; }

  std::shared_ptr<const JobSetup> setup_;
  v1::Blueprint blueprint_;
};

}  // namespace

absl::StatusOr<JobSetup> JobSetup::Create(const v1::JobSpec& spec, const std::string& device,
                                          EnvironmentFactory make_environment) {
  const v1::ActorCriticSpec& rule = spec.actor_critic();
  JobSetup setup = {.spec = spec,
                    .make_environment = std::move(make_environment),
                    .config = {.envs = spec.rollout().envs_per_shard(),
                               .steps = spec.rollout().steps(),
                               .carry_traces = rule.traces() != v1::TRACES_TRUNCATED,
                               .equal_decay = rule.lambda_actor() == rule.lambda_critic(),
                               .device = device}};
  ELIGO_ASSIGN_OR_RETURN(const std::unique_ptr<Environment> trial,
                         setup.make_environment(spec.env(), {.seed = spec.seed()}));
  setup.task = trial->task();
  const bool wide = spec.execution().precision() == v1::PRECISION_FLOAT64;
  ELIGO_ASSIGN_OR_RETURN(setup.graph, BuildGraph(spec.model(), setup.task,
                                                 wide ? DataType::kFloat64 : DataType::kFloat32));
  ELIGO_ASSIGN_OR_RETURN(setup.backend,
                         ChooseBackend(spec.execution().backend(), setup.graph, device));
  return setup;
}

absl::Status JobSetup::CheckWeights(const Weights& weights) const {
  ELIGO_RETURN_IF_ERROR(Annotate(weights.parameters.manifest().CheckSameSlots(graph.parameters),
                                 "the weights do not fit the model"));
  if (weights.parameters.manifest().total_size() != graph.parameters.total_size()) {
    return absl::InvalidArgumentError("the weights do not fit the model: a tensor is unset");
  }
  const Normalizer& normalizer = weights.normalizer;
  if (normalizer.observations.width() != ObservationWidth(*this) ||
      normalizer.returns.width() != ReturnWidth(*this)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the normaliser has statistics of ", normalizer.observations.width(),
        " observed values and ", normalizer.returns.width(), " return, but the job needs ",
        ObservationWidth(*this), " and ", ReturnWidth(*this)));
  }
  return absl::OkStatus();
}

absl::StatusOr<Plan> PlanJob(const v1::JobSpec& spec, const std::string& device,
                             EnvironmentFactory make_environment) {
  ELIGO_ASSIGN_OR_RETURN(JobSetup created,
                         JobSetup::Create(spec, device, std::move(make_environment)));
  const auto setup = std::make_shared<const JobSetup>(std::move(created));
  return Plan{.program = std::make_shared<TraceProgram>(setup),
              .graph = {setup, &setup->graph},
              .backend_reason = setup->backend.reason};
}

}  // namespace eligo
