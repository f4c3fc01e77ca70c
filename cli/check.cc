// `eligo check`: what a job would be, without running it.
#include <format>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/job_input.h"
#include "cli/output.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/curriculum.h"
#include "core/job/job_file.h"
#include "core/job/model.h"
#include "core/protocol/footprint.h"
#include "core/tensor/optimizer.h"
#include "worker/algorithms/prepare.h"
#include "worker/envs/conformance.h"
#include "worker/games/game.h"
#include "worker/model/describe.h"
#include "worker/model/soft_model.h"
#include "worker/process/local_machine.h"

namespace eligo::cli {
namespace {

// The job's model, or those of a game's roles.
struct Models {
  static absl::StatusOr<Models> Of(const v1::JobSpec& spec, const v1::Task& task,
                                   const std::string& device) {
    if (!task.has_game()) {
      ELIGO_ASSIGN_OR_RETURN(const JobSetup setup, JobSetup::Create(spec, task, device, {}));
      return Models{setup, setup.backend, {{"", setup.graph}}};
    }
    ELIGO_ASSIGN_OR_RETURN(const Game game, Game::Create({.spec = spec, .task = task}, device));
    Models models = {game.table, game.roles[0].setup.backend};
    for (int i = 0; const v1::Role& role : game.described) {
      models.graphs.emplace_back(absl::StrCat(role.name(), "/"), game.roles[i++].setup.graph);
    }
    return models;
  }

  std::vector<NodeSummary> Nodes() const {
    std::vector<NodeSummary> nodes;
    for (const auto& [prefix, graph] : graphs) {
      for (const NodeSummary& node : SummarizeNodes(graph))
        nodes.emplace_back(node).name.insert(0, prefix);
    }
    return nodes;
  }

  JobSetup whole;  // Its manifests have all tensors.
  BackendChoice backend;
  std::vector<std::pair<std::string, Graph>> graphs;  // Each after the prefix of its names.
};

struct Sizes {
  Sizes(const v1::Blueprint& blueprint, const JobSetup& setup) {
    const v1::JobSpec& spec = setup.spec;
    const int moments = MomentCount(spec.optimizer().kind());
    // The parameters are there twice, as they are and as they were at their best.
    const int64_t learner =
        2 * setup.graph.parameters.bytes() + moments * setup.graph.gradient.bytes();
    const Footprint footprint =
        Footprint::Of(spec, blueprint, {setup.graph.parameters, setup.graph.gradient});
    memory = footprint.InOneProcess(spec.rollout().shards());
    worker = footprint.OnWorker(spec.rollout().shards());
    server = footprint.coordinator();
    checkpoint = learner + blueprint.shard_state_bytes() * spec.rollout().shards();
    replay = footprint.replay * spec.rollout().shards();
  }

  int64_t memory;  // Of `train`.
  int64_t worker;  // With every shard.
  int64_t server;
  int64_t checkpoint;
  int64_t replay;  // It is part of the memory, and lies beside the checkpoints.
};

void PrintForScripts(const JobInput& job, const v1::Blueprint& blueprint, const Models& models,
                     const std::vector<Finding>& findings,
                     const std::vector<std::string>& warnings) {
  const Graph& graph = models.whole.graph;
  const Sizes sizes(blueprint, models.whole);
  Json value = {{"spec", ToJson(job.spec, /*with_zeros=*/false)},
                {"backend", blueprint.backend()},
                {"backend_reason", models.backend.reason},
                {"parameters", graph.parameters.total_size()},
                {"memory_bytes", sizes.memory},
                {"worker_memory_bytes", sizes.worker},
                {"server_memory_bytes", sizes.server},
                {"checkpoint_bytes", sizes.checkpoint},
                {"replay_bytes", sizes.replay},
                {"warnings", warnings}};
  for (const TensorInfo& tensor : graph.gradient.tensors()) {
    value["tensors"].push_back(
        {{"name", tensor.name}, {"shape", tensor.shape}, {"learned", !tensor.unset}});
  }
  for (const NodeSummary& node : models.Nodes()) {
    value["nodes"].push_back({{"name", node.name},
                              {"operation", node.kind},
                              {"inputs", node.inputs},
                              {"shape", node.shape},
                              {"used_by", node.heads},
                              {"tensors", node.tensors},
                              {"parameters", node.parameters}});
  }
  value["task"] = ToJson(blueprint.task());
  for (const v1::Role& role : blueprint.roles()) {
    value["policies"][std::string(role.name())] =
        std::vector<std::string>(role.agents().begin(), role.agents().end());
    value["rivals"] = blueprint.rivals();
  }
  if (const std::string& file = blueprint.trial().file(); !file.empty()) {
    value["environment_file"] = file;
  }
  for (const Finding& finding : findings) {
    value["conformance"].push_back(
        {{"check", finding.check}, {"passed", finding.passed}, {"detail", finding.detail}});
  }
  PrintJson(value);
}

void PrintForPeople(const JobInput& job, const v1::Blueprint& blueprint, const Models& models,
                    const std::vector<Finding>& findings) {
  const Graph& graph = models.whole.graph;
  Print(Printable(FormatJob(job.typed), SIZE_MAX) + "\n");

  std::vector<std::vector<std::string>> rows = {
      {"NODE", "OPERATION", "INPUTS", "SHAPE", "USED BY", "PARAMETERS"}};
  for (const NodeSummary& node : models.Nodes()) {
    rows.push_back({node.name, node.kind, absl::StrJoin(node.inputs, ", "),
                    ShapeToString(node.shape), node.heads,
                    node.tensors.empty() ? "" : FormatCount(node.parameters)});
  }
  PrintTable(rows);
  Print("\n");

  rows = {{"TENSOR", "SHAPE", ""}};
  for (const TensorInfo& tensor : graph.gradient.tensors()) {
    rows.push_back({tensor.name, ShapeToString(tensor.shape), tensor.unset ? "not learned" : ""});
  }
  PrintTable(rows);
  Print("\n");

  const Sizes sizes(blueprint, models.whole);
  PrintTable({{"parameters", absl::StrCat(FormatCount(graph.parameters.total_size()), " in ",
                                          NameOf(graph.parameters.type()))},
              {"memory", absl::StrCat("about ", FormatBytes(sizes.memory), "; as a service, ",
                                      FormatBytes(sizes.worker), " on workers and ",
                                      FormatBytes(sizes.server), " on the server")},
              {"checkpoint", absl::StrCat("about ", FormatBytes(sizes.checkpoint),
                                          sizes.replay > 0 ? ", beside a replay of up to " +
                                                                 FormatBytes(sizes.replay)
                                                           : "")},
              {"backend", absl::StrCat(blueprint.backend(), ": ", models.backend.reason)}});

  if (!blueprint.roles().empty()) {
    rows = {{"POLICY", blueprint.rivals() ? "AGENTS, WHICH ARE RIVALS" : "AGENTS"}};
    for (const v1::Role& role : blueprint.roles()) {
      rows.push_back({std::string(role.name()), Printable(absl::StrJoin(role.agents(), ", "))});
    }
    Print("\n");
    PrintTable(rows);
  }

  if (findings.empty()) return;
  Print("\n");
  rows = {{"ENVIRONMENT", "", blueprint.trial().file()}};
  for (const Finding& finding : findings) {
    rows.push_back({finding.check, finding.passed ? "yes" : "NO", finding.detail});
  }
  PrintTable(rows);
}

// For an environment whose steps take longer than an update of `sac` does.
std::optional<std::string> SuggestSac(const v1::JobSpec& spec, const v1::Task& task,
                                      const std::vector<Finding>& findings) {
  constexpr double kSlowStep = 0.005;
  if (findings.empty() || findings.front().step_seconds < kSlowStep || spec.has_sac() ||
      task.has_game() || IsRecurrent(spec.model()) || !CheckSoftActions(task).ok()) {
    return std::nullopt;
  }
  return std::format(
      "a step of the environment takes {:.0f} ms, so try `sac: {{}}`, which usually needs fewer "
      "steps (docs/choosing.md)",
      1000 * findings.front().step_seconds);
}

}  // namespace

int Check(const CheckArguments& arguments, bool json) {
  const absl::StatusOr<JobInput> job = ReadJob(arguments.job);
  if (!job.ok()) return Refuse(job.status());
  KeepOutputForResults();
  const EnvAccess access = BesideJob(arguments.access, arguments.job);
  const EnvironmentFactory make_environment = FactoryWith(access, job->files[kCodeFile]);
  if (arguments.spaces) {
    const auto surveyed = SurveyEnvironment(AtLastStage(job->spec), make_environment);
    if (!surveyed.ok()) return Refuse(Annotate(surveyed.status(), job->label));
    Json spaces = {{"task", ToJson(surveyed->task)}};
    if (job->spec.env().has_history()) spaces["history"] = job->spec.env().history();
    PrintJson(spaces);
    return kDone;
  }
  const std::string device = DeviceFor(job->spec, arguments.device);
  const absl::StatusOr<WorkerOptions> worker = OpenDevice(device, access);
  if (absl::IsInvalidArgument(worker.status())) return Refuse(worker.status());
  const auto prepared = PrepareJob(job->spec, device, make_environment, {access, job->files});
  absl::Status status = prepared.ok() ? (*prepared)->CheckFlaws() : prepared.status();
  if (status.ok()) status = CheckInitialWeights(*job, (*prepared)->blueprint());
  if (!status.ok()) return Refuse(Annotate(status, job->label));
  const v1::Blueprint& blueprint = (*prepared)->blueprint();
  const absl::StatusOr<Models> models = Models::Of(job->spec, blueprint.task(), device);
  if (!models.ok()) return Refuse(Annotate(models.status(), job->label));

  absl::StatusOr<std::vector<Finding>> findings = std::vector<Finding>();
  if (!job->spec.env().has_builtin() && !arguments.dot) {
    findings = CheckConformance(AtLastStage(job->spec), blueprint.task(), make_environment);
    if (!findings.ok()) return Refuse(Annotate(findings.status(), job->label));
  }

  // The job may be meant for other machines, so what only this one lacks is no error.
  std::vector<std::string> warnings =
      Warnings(job->spec, blueprint, worker.ok() ? ThreadsFor(*worker, 0) : 1);
  if (const absl::Status here =
          worker.ok() ? CheckRunsHere(*job, *worker).status() : worker.status();
      !here.ok()) {
    warnings.push_back(absl::StrCat("`train` would refuse it on this machine: ", here.message()));
  }
  if (const auto advice = SuggestSac(job->spec, blueprint.task(), *findings))
    warnings.push_back(*advice);
  if (arguments.dot) {
    for (const auto& [prefix, graph] : models->graphs) Print(ToDot(graph));
  } else if (json) {
    PrintForScripts(*job, blueprint, *models, *findings, warnings);
  } else {
    PrintForPeople(*job, blueprint, *models, *findings);
  }
  for (const std::string& warning : warnings) Say(absl::StrCat("note: ", warning));
  return kDone;
}

}  // namespace eligo::cli
