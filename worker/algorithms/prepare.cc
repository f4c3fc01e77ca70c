#include "worker/algorithms/prepare.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/curriculum.h"
#include "core/tensor/manifest_proto.h"
#include "worker/algorithms/game_job.h"
#include "worker/algorithms/ppo/algorithm.h"
#include "worker/algorithms/sac/algorithm.h"
#include "worker/algorithms/traces/algorithm.h"
#include "worker/device/learner.h"
#include "worker/export/onnx_policy.h"
#include "worker/rollout/evaluate.h"
#include "worker/rollout/model_flaws.h"
#include "worker/starting/first_weights.h"
#include "worker/starting/guidance.h"

namespace eligo {
namespace {

// The one place that chooses among the algorithms.
absl::StatusOr<Algorithm> AlgorithmOf(const v1::JobSpec& spec) {
  switch (spec.algorithm_case()) {
    case v1::JobSpec::kActorCritic:
      return traces::kAlgorithm;
    case v1::JobSpec::kPpo:
      return ppo::kAlgorithm;
    case v1::JobSpec::kSac:
      return sac::kAlgorithm;
    case v1::JobSpec::ALGORITHM_NOT_SET:
      break;
  }
  return absl::InvalidArgumentError("the job has no algorithm");
}

class RealJob final : public PreparedJob {
 public:
  RealJob(std::shared_ptr<const JobSetup> setup, const Algorithm& algorithm,
          const TriedEnvironment& tried, std::optional<Evaluator> evaluator)
      : setup_(std::move(setup)),
        algorithm_(algorithm),
        evaluator_(std::move(evaluator)),
        flaws_(tried.flaws) {
    *blueprint_.mutable_task() = setup_->task;
    *blueprint_.mutable_parameters() = ToProto(setup_->graph.parameters);
    *blueprint_.mutable_gradient() = ToProto(setup_->graph.gradient);
    blueprint_.set_backend(setup_->backend.name());
    blueprint_.set_shard_memory_bytes(CappedBytes(
        on_device() ? device::DeviceShard::EstimateMemory(*setup_, algorithm.recipe(*setup_))
                    : algorithm.shard_memory(*setup_)));
    blueprint_.set_shard_state_bytes(CappedBytes(algorithm.shard_state(*setup_)));
    if (algorithm.updates != nullptr) *blueprint_.mutable_updates() = algorithm.updates(*setup_);
    if (algorithm.describe_replay != nullptr) algorithm.describe_replay(*setup_, blueprint_);
    blueprint_.set_onnx_outline(OnnxOutline(setup_->spec, setup_->task, setup_->graph));
    blueprint_.set_onnx_sampling_outline(
        OnnxSamplingOutline(setup_->spec, setup_->task, setup_->graph));
    blueprint_.set_imitates(setup_->imitates());
    *blueprint_.mutable_trial() = tried.trial;
    *blueprint_.mutable_warnings() = tried.trial.warnings();
    // Where eligo or PyTorch has made the convolutions, they are as they were meant.
    const v1::ModelSpec& model = setup_->spec.model();
    const bool typed = !model.graph().has_module() && !model.convolve_images();
    for (const std::string& flaw : typed ? ModelFlaws(setup_->graph) : Flaws()) {
      blueprint_.add_warnings(flaws_.emplace_back(flaw));
    }
  }

  const v1::Blueprint& blueprint() const override { return blueprint_; }
  absl::Status CheckFlaws() const override { return RefuseFlaws(setup_->spec, flaws_); }

  absl::StatusOr<Weights> InitialWeights(const JobFiles& files) const override {
    ELIGO_ASSIGN_OR_RETURN(Weights weights, FirstWeights(setup_->spec, setup_->task, files));
    MeasureDemonstrations(*setup_, weights.normalizer);
    return weights;
  }

  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index, const Buffer& state) const override {
    ELIGO_RETURN_IF_ERROR(CheckShardIndex(setup_->spec, index));
    absl::StatusOr<std::unique_ptr<Shard>> shard =
        on_device() ? device::DeviceShard::Start(setup_, algorithm_.recipe(*setup_), index, state)
                    : algorithm_.start_shard(setup_, index, state);
    if (!shard.ok()) return Annotate(shard.status(), absl::StrCat("shard ", index));
    return shard;
  }

  absl::StatusOr<std::unique_ptr<DeviceLearner>> LearnOnDevice(std::span<Shard* const> shards,
                                                               int threads) const override {
    if (!on_device()) return nullptr;
    return device::MakeLearner(shards, threads);
  }

  absl::StatusOr<v1::Evaluation> Evaluate(const Snapshot& snapshot, const EvaluationPlan& plan,
                                          const std::atomic<bool>& dropped) const override {
    if (!evaluator_) return absl::AbortedError("the job has no evaluation");
    return evaluator_->Judge(snapshot.weights, snapshot.steps, plan, dropped);
  }

 private:
  // Otherwise only the networks are there.
  bool on_device() const {
    return setup_->config.device != "cpu" && algorithm_.recipe != nullptr &&
           setup_->uses.groups.empty() && setup_->stages.empty() && !setup_->imitates();
  }

  std::shared_ptr<const JobSetup> setup_;
  Algorithm algorithm_;
  std::optional<Evaluator> evaluator_;
  Flaws flaws_;
  v1::Blueprint blueprint_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareJob(const v1::JobSpec& spec,
                                                              const std::string& device,
                                                              EnvironmentFactory make_environment,
                                                              const Surroundings& surroundings) {
  ELIGO_RETURN_IF_ERROR(AlgorithmOf(spec).status());
  ELIGO_ASSIGN_OR_RETURN(const TriedEnvironment tried,
                         TryEnvironment(AtLastStage(spec), make_environment));
  return PrepareJob(spec, device, std::move(make_environment), surroundings, tried);
}

absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareJob(const v1::JobSpec& spec,
                                                              const std::string& device,
                                                              EnvironmentFactory make_environment,
                                                              const Surroundings& surroundings,
                                                              const TriedEnvironment& tried) {
  ELIGO_ASSIGN_OR_RETURN(const Algorithm algorithm, AlgorithmOf(spec));
  make_environment = AsTried(tried, std::move(make_environment));
  if (tried.task.has_game()) return PrepareGame(spec, device, std::move(make_environment), tried);
  ELIGO_ASSIGN_OR_RETURN(JobSetup created, JobSetup::Create(AtLastStage(spec), tried.task, device,
                                                            std::move(make_environment)));
  ELIGO_RETURN_IF_ERROR(AddStages(spec, created));
  ELIGO_RETURN_IF_ERROR(AddImitation(surroundings, created));
  const auto setup = std::make_shared<const JobSetup>(std::move(created));
  std::optional<Evaluator> evaluator;
  if (spec.has_evaluation()) {
    ELIGO_ASSIGN_OR_RETURN(evaluator, Evaluator::ForTraining(*setup));
  }
  return std::make_shared<const RealJob>(setup, algorithm, tried, std::move(evaluator));
}

}  // namespace eligo
