#include "core/protocol/footprint.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "core/base/spool.h"
#include "core/base/text.h"
#include "core/protocol/chunks.h"
#include "core/tensor/optimizer.h"

namespace eligo {

int64_t ReplayBytes(const v1::JobSpec& spec, const v1::Blueprint& blueprint) {
  // An episode's first observation takes the room of a step too.
  const int64_t limit = spec.env().max_episode_steps();
  const double starts = limit > 0 ? std::max(0.1, 1.0 / limit) : 0.1;
  const double steps = std::min<double>(
      blueprint.replay_steps(), (1 + starts) * spec.stop().steps() / spec.rollout().shards());
  return static_cast<int64_t>(std::clamp(steps * blueprint.replay_step_bytes(), 0.0, 0x1p48));
}

Footprint Footprint::Of(const v1::JobSpec& spec, const v1::Blueprint& blueprint,
                        const Layout& layout) {
  // So that the figures of 4,096 shards can be added.
  constexpr int64_t kMostForAShard = int64_t{1} << 49;
  // A worker adds up its shards' gradients before it sends them. This allows for several workers.
  constexpr int kMostGradients = 16;
  // A shard's statistics and figures, as they arrive and once they are read.
  constexpr int64_t kReportBytes = 4096;
  constexpr int64_t kChunk = kChunkBytes;
  const int64_t weights = layout.parameters.bytes();
  const int64_t gradient = layout.gradient.bytes();
  const int moments = MomentCount(spec.optimizer().kind());
  const int64_t saved = Spool::ResidentBytes(std::max<int64_t>(0, blueprint.shard_state_bytes()));
  const int64_t replay = ReplayBytes(spec, blueprint);
  const int64_t state = 2 * weights + moments * gradient;  // With the best weights.
  // Its whole chunks are in gRPC's buffers twice more, up to a stream's window of four.
  const int64_t in_transit = state + 2 * kChunk * std::min<int64_t>(state / kChunk, 4);
  return {.shard = std::clamp<int64_t>(blueprint.shard_memory_bytes(), 1, kMostForAShard) + saved +
                   replay,
          // A trace that is being saved, the network that is evaluated, and all that a worker
          // needs to apply the updates.
          .worker = (spec.has_evaluation() ? 3 : 1) * weights + state,
          // Two checkpoints.
          .learner = 2 * (state + spec.rollout().shards() * saved),
          .gradients =
              std::max(std::min(spec.rollout().shards(), kMostGradients) * gradient, in_transit) +
              spec.rollout().shards() * kReportBytes,
          .replay = replay,
          .carried_traces =
              spec.has_actor_critic() && spec.actor_critic().traces() == v1::TRACES_CARRIED};
}

std::string Footprint::Shortfall(int shards, int64_t needed, int64_t available) const {
  if (2 * replay > shard) {
    return absl::StrCat("the job needs about ", FormatBytes(needed), " of memory for ",
                        Plural(shards, "shard"), ", of which ", FormatBytes(shards * replay),
                        " is the replay, and ", FormatBytes(available),
                        " may be used; lower sac.replay_steps");
  }
  return absl::StrCat("the job needs about ", FormatBytes(needed), " of memory for ",
                      Plural(shards, "shard"), ", and ", FormatBytes(available),
                      " may be used; lower ", shards > 1 ? "rollout.shards, " : "",
                      "rollout.envs_per_shard, rollout.steps or the model's size",
                      carried_traces ? ", or set actor_critic.traces: truncated" : "");
}

}  // namespace eligo
