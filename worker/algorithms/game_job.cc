#include "worker/algorithms/game_job.h"

#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/curriculum.h"
#include "core/tensor/manifest_proto.h"
#include "worker/algorithms/ppo/algorithm.h"
#include "worker/algorithms/ppo/game_shard.h"
#include "worker/export/onnx_policy.h"
#include "worker/games/decisions.h"
#include "worker/games/scoring.h"
#include "worker/games/survey.h"
#include "worker/starting/first_weights.h"
#include "worker/starting/guidance.h"

namespace eligo {
namespace {

class GameJob final : public PreparedJob {
 public:
  GameJob(std::shared_ptr<const Game> game, const TriedEnvironment& tried,
          std::optional<Evaluator> evaluator)
      : game_(std::move(game)), evaluator_(std::move(evaluator)), flaws_(tried.flaws) {
    const JobSetup& table = game_->table;
    *blueprint_.mutable_task() = table.task;
    *blueprint_.mutable_parameters() = ToProto(table.graph.parameters);
    *blueprint_.mutable_gradient() = ToProto(table.graph.gradient);
    blueprint_.set_backend(game_->roles[0].setup.backend.name());
    blueprint_.set_shard_memory_bytes(CappedBytes(ppo::GameShardMemory(*game_)));
    blueprint_.set_shard_state_bytes(CappedBytes(DecisionCollector::EstimateState(*game_)));
    *blueprint_.mutable_updates() = ppo::kAlgorithm.updates(table);
    *blueprint_.mutable_trial() = tried.trial;
    *blueprint_.mutable_warnings() = tried.trial.warnings();
    blueprint_.set_rivals(game_->rivals);
    *blueprint_.mutable_roles() = game_->described;
    for (int i = 0; v1::Role& role : *blueprint_.mutable_roles()) {
      const JobSetup& setup = game_->roles[i++].setup;
      role.set_onnx_outline(OnnxOutline(setup.spec, setup.task, setup.graph));
      role.set_onnx_sampling_outline(OnnxSamplingOutline(setup.spec, setup.task, setup.graph));
    }
  }

  const v1::Blueprint& blueprint() const override { return blueprint_; }
  absl::Status CheckFlaws() const override { return RefuseFlaws(game_->table.spec, flaws_); }

  absl::StatusOr<Weights> InitialWeights(const JobFiles& files) const override {
    return FirstWeights(game_->table.spec, game_->table.task, files);
  }

  absl::StatusOr<std::unique_ptr<Shard>> StartShard(int index, const Buffer& state) const override {
    ELIGO_RETURN_IF_ERROR(CheckShardIndex(game_->table.spec, index));
    absl::StatusOr<std::unique_ptr<Shard>> shard = ppo::StartGameShard(game_, index, state);
    if (!shard.ok()) return Annotate(shard.status(), absl::StrCat("shard ", index));
    return shard;
  }

  absl::StatusOr<v1::Evaluation> Evaluate(const Snapshot& snapshot, const EvaluationPlan& plan,
                                          const std::atomic<bool>& dropped) const override {
    if (!evaluator_) return absl::AbortedError("the job has no evaluation");
    return evaluator_->Judge(snapshot.weights, snapshot.steps, plan, dropped);
  }

 private:
  const std::shared_ptr<const Game> game_;
  const std::optional<Evaluator> evaluator_;
  const Flaws flaws_;
  v1::Blueprint blueprint_;
};

}  // namespace

absl::StatusOr<std::shared_ptr<const PreparedJob>> PrepareGame(const v1::JobSpec& spec,
                                                               const std::string& device,
                                                               EnvironmentFactory make_environment,
                                                               const TriedEnvironment& tried) {
  JobSetup table = {.spec = AtLastStage(spec),
                    .make_environment = std::move(make_environment),
                    .task = tried.task};
  ELIGO_RETURN_IF_ERROR(AddStages(spec, table));
  ELIGO_ASSIGN_OR_RETURN(Game game, Game::Create(std::move(table), device));
  // A flaw may be what keeps random play from telling.
  if (absl::Status found = SurveyGame(game); !found.ok()) {
    ELIGO_RETURN_IF_ERROR(RefuseFlaws(spec, tried.flaws));
    return found;
  }
  std::optional<Evaluator> evaluator;
  if (spec.has_evaluation()) {
    ELIGO_ASSIGN_OR_RETURN(
        evaluator, Evaluator::ForTraining(
                       game.table, PlayingAgainst(game.rivals ? RandomOpponent() : nullptr)));
  }
  return std::make_shared<const GameJob>(std::make_shared<const Game>(std::move(game)), tried,
                                         std::move(evaluator));
}

}  // namespace eligo
