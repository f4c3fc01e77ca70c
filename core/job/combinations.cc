#include "core/job/combinations.h"

#include <algorithm>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "core/base/status_macros.h"
#include "core/job/fault.h"
#include "core/job/limits.h"
#include "core/job/model.h"
#include "core/job/schema.h"
#include "core/job/wording.h"

namespace eligo {
namespace {

constexpr int kMostStages = 100;

absl::Status CheckCurriculum(const v1::JobSpec& spec) {
  const int stages = spec.curriculum_size();
  if (stages > kMostStages) {
    return Fault("curriculum", "has ", stages, " stages, over the limit of ", kMostStages);
  }
  for (int i = 0; i < stages; ++i) {
    const v1::Stage::End& until = spec.curriculum(i).until();
    const bool ends = until.has_mean_return() || until.has_steps();
    if (ends == (i + 1 < stages)) continue;
    return Fault(
        schema::ElementPath("curriculum", i),
        ends ? "is the last stage, which lasts until the job stops; move its `until` to `stop`"
             : "needs `until`, with mean_return or steps, since another stage follows it");
  }
  return absl::OkStatus();
}

absl::Status CheckPolicies(const v1::AgentsSpec& agents) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  const std::map<std::string, v1::AgentsSpec::Patterns> sorted(agents.policies().begin(),
                                                               agents.policies().end());
  for (const auto& [name, patterns] : sorted) {
    if (name.empty() || name.size() > kMaxPolicyNameBytes || !std::ranges::all_of(name, plain)) {
      return Fault("agents.policies", "has ", Quoted(name), ", but a policy's name is up to ",
                   kMaxPolicyNameBytes, " letters, digits and underscores");
    }
    if (patterns.values().empty()) return Fault("agents.policies", Quoted(name), " names no agent");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckCombination(const v1::JobSpec& spec) {
  const v1::ExecutionSpec& execution = spec.execution();
  const bool simd = execution.backend() == v1::BACKEND_SIMD;
  const bool nccl = execution.aggregation() == v1::AGGREGATION_NCCL;
  const bool stale = execution.max_staleness() > 0;
  const bool reproducible = execution.reproducible();
  const bool sac = spec.has_sac();
  const bool game = spec.env().has_pettingzoo();
  constexpr std::string_view kStreams =
      "cannot be used with env.pettingzoo: it needs rollouts in which every agent acts in every "
      "step; use ppo";
  constexpr std::string_view kOneAgent = "is for one agent, and cannot be used with env.pettingzoo";
  const struct {
    bool holds;
    std::string_view path;
    std::string_view message;
  } conflicts[] = {
      {!game && spec.has_agents(), "agents", "needs env.pettingzoo"},
      {game && !spec.has_ppo(), sac ? "sac" : "actor_critic", kStreams},
      {game && IsRecurrent(spec.model()), "model",
       "has a min_gru, which cannot be used with env.pettingzoo; put what an agent must remember "
       "in its observation"},
      {game && spec.model().has_weights(), "model",
       "is a PyTorch module or has `weights`, which cannot be used with env.pettingzoo; write it "
       "as `layers` or as a `graph`"},
      {game && spec.env().has_history(), "env.history", kOneAgent},
      {game && spec.has_imitation(), "imitation", kOneAgent},
      {game && !spec.model().init_tensors().empty(), "model.init_tensors", kOneAgent},
      {game && spec.env().action_mask() == v1::MASK_SOURCE_METHOD, "env.action_mask",
       "cannot be method under env.pettingzoo, whose masks are in the observation or in info"},
      {simd && execution.precision() == v1::PRECISION_FLOAT64, "execution.precision",
       "is float64, but the simd backend has only float32; set execution.backend to auto or torch"},
      {simd && execution.device() == v1::DEVICE_CUDA, "execution.device",
       "is cuda, but the simd backend runs on CPUs; set execution.backend to auto or torch"},
      {nccl && stale, "execution.max_staleness",
       "must be 0 when execution.aggregation is nccl, which adds all gradients at once"},
      {reproducible && stale, "execution.max_staleness",
       "must be 0 when execution.reproducible is true: the order of updates would depend on "
       "timing"},
      {reproducible && spec.stop().has_seconds(), "stop.seconds",
       "cannot be set when execution.reproducible is true: the result would depend on speed"},
      {spec.ppo().adaptive_rate().min_kl() > spec.ppo().adaptive_rate().max_kl(),
       "ppo.adaptive_rate.min_kl", "must not be above max_kl"},
      {spec.has_ppo() && stale, "execution.max_staleness",
       "must be 0 under ppo, whose updates each need the one before"},
      {sac && stale, "execution.max_staleness",
       "must be 0 under sac, whose updates each need the one before"},
      {sac && IsRecurrent(spec.model()), "model",
       "has a min_gru, but sac learns from single steps, which hold no memory; use env.history, or "
       "ppo"},
      {spec.model().has_graph() && spec.model().convolve_images(), "model.convolve_images",
       "needs the form mlp or layers; a graph has only its own nodes"},
      {!spec.normalize().masks().empty() && !spec.normalize().by_use(), "normalize.masks",
       "needs normalize.by_use"},
      {sac && spec.model().has_log_std(), "model.log_std",
       "cannot be set under sac, whose noise depends on the observation; see sac.target_entropy"},
      {sac && spec.model().has_graph() && !spec.model().graph().output_layers(),
       "model.graph.output_layers", "must be true under sac, which adds layers of its own"},
      {sac && !spec.normalize().actions(), "normalize.actions",
       "must be true under sac, whose actions are learned from -1 to 1"},
      {sac && spec.sac().atoms() != 1 && !spec.normalize().rewards(), "sac.atoms",
       "must be 1 when normalize.rewards is false, since the returns then have no known range"},
      {spec.sac().batch_size() % spec.rollout().shards() != 0, "sac.batch_size",
       "must be a multiple of rollout.shards, since each shard draws an equal part"},
      {spec.sac().batch_norm() && spec.sac().batch_size() < 4 * spec.rollout().shards(),
       "sac.batch_size", "must be at least 4 for each shard, unless sac.batch_norm is false"},
      {reproducible && spec.env().seed_once(), "env.seed_once",
       "cannot be set when execution.reproducible is true: a crash would change the result"},
      {reproducible && (spec.env().has_vector() || spec.env().has_envpool()),
       "execution.reproducible",
       "cannot be true for env.vector or env.envpool: a crash would change the result"},
      {!spec.model().init_tensors().empty() && !spec.model().has_init_from(), "model.init_tensors",
       "needs model.init_from"},
      {spec.has_imitation() && IsRecurrent(spec.model()), "imitation",
       "learns from single steps, which hold no memory for a min_gru; use env.history"},
      {spec.has_imitation() && spec.optimizer().critic_first_steps() == 0 &&
           spec.imitation().weight().start() == 0,
       "imitation.weight", "and optimizer.critic_first_steps are both 0, so nothing is imitated"},
      {stale && (spec.has_imitation() || !spec.curriculum().empty()), "execution.max_staleness",
       "must be 0 with imitation or a curriculum, whose shards all move on together"},
      {!spec.has_evaluation() && spec.stop().has_evaluation_return(), "stop.evaluation_return",
       "needs evaluations; add `evaluation: {}`"},
      {!spec.has_evaluation() && spec.stop().has_patience(), "stop.patience",
       "needs evaluations; add `evaluation: {}`"},
  };
  for (const auto& conflict : conflicts) {
    if (conflict.holds) return Fault(conflict.path, conflict.message);
  }
  ELIGO_RETURN_IF_ERROR(CheckCurriculum(spec));
  ELIGO_RETURN_IF_ERROR(CheckPolicies(spec.agents()));
  const int64_t samples = int64_t{spec.rollout().envs_per_shard()} * spec.rollout().steps();
  if (IsRecurrent(spec.model()) && spec.ppo().minibatches() > spec.rollout().envs_per_shard()) {
    return Fault("ppo.minibatches", "is ", spec.ppo().minibatches(),
                 ", but with a min_gru each is of whole sequences, and a shard has ",
                 spec.rollout().envs_per_shard(), "; lower it, or raise rollout.envs_per_shard");
  }
  if (spec.ppo().minibatches() > samples) {
    return Fault("ppo.minibatches", "is ", spec.ppo().minibatches(),
                 ", which is more than a shard's ", samples,
                 " samples; lower it, or raise rollout.envs_per_shard or rollout.steps");
  }
  if (spec.ppo().normalize_advantages() && samples == 1) {
    return Fault("ppo.normalize_advantages",
                 "makes the advantage of a shard's only sample 0; turn it off, or raise "
                 "rollout.envs_per_shard or rollout.steps");
  }
  return absl::OkStatus();
}

}  // namespace eligo
