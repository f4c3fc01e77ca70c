#include "core/job/sac_defaults.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/log/absl_check.h"
#include "core/job/starting_defaults.h"
#include "google/protobuf/text_format.h"

namespace eligo {

v1::JobSpec SacDefaults(const v1::JobSpec& job) {
  constexpr std::string_view kFixed = R"(
      model {
        layers {
          shared: [{flatten {}}]
          actor: [{linear {size: 128}}, {layer_norm {}}, {relu {}},
                  {linear {size: 128}}, {layer_norm {}}, {relu {}}]
          critic: [{weighted_sum {weights: 0.25}}]
        }
        input_variance: 1
      }
      optimizer { learning_rate {start: 2e-3 end: 1e-4} epsilon: 1e-8 max_gradient_norm: 0 }
      rollout { shards: 4 envs_per_shard: 1 })";
  constexpr int64_t kBatch = 128;
  // Of one shard, in a rollout and in a batch. Fewer would say too little about their spread.
  constexpr int64_t kFewestSamples = 16;
  constexpr int64_t kLongestWarmUp = 1000;

  v1::JobSpec defaults;
  ABSL_CHECK(google::protobuf::TextFormat::ParseFromString(kFixed, &defaults));
  // The high rate is for the default model, whose layers are all normalised, and for a new start.
  if (job.model().form_case() != v1::ModelSpec::FORM_NOT_SET || FineTunes(job)) {
    defaults.mutable_optimizer()->mutable_learning_rate()->set_start(1e-3);
  }
  const v1::RolloutSpec& given = job.rollout();
  const int64_t shards =
      std::clamp(given.has_shards() ? given.shards() : defaults.rollout().shards(), 1, 1 << 16);
  const int64_t envs = std::max(given.envs_per_shard(), 1);
  defaults.mutable_rollout()->set_steps((kFewestSamples + envs - 1) / envs);

  v1::SacSpec& sac = *defaults.mutable_sac();
  sac.set_batch_size(shards * std::max(kFewestSamples, (kBatch + shards - 1) / shards));
  sac.set_warm_up_steps(std::clamp<int64_t>(job.stop().steps() / 10, 0, kLongestWarmUp));
  if (job.normalize().has_rewards() && !job.normalize().rewards()) sac.set_atoms(1);
  return defaults;
}

}  // namespace eligo
