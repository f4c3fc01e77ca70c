#include "core/job/starting_defaults.h"

#include <algorithm>
#include <cstdint>

namespace eligo {
namespace {

constexpr int64_t kImitationSteps = 6000;
constexpr int64_t kFineTuningCriticSteps = 3000;
// SAC's critics must learn the worth of every action, from a replay that starts empty.
constexpr int64_t kSoftCriticSteps = 10'000;
constexpr int64_t kFadingSteps = 20'000;
constexpr double kImitationWeight = 0.3;
// SAC's usual share would undo a good policy.
constexpr double kEntropyShare = 0.12;

}  // namespace

v1::Schedule FadingWeight(int64_t critic_first_steps, int64_t steps) {
  v1::Schedule weight;
  weight.set_start(kImitationWeight);
  weight.set_end(0);
  weight.set_steps(std::max({int64_t{1}, std::min(kFadingSteps, steps / 2),
                             2 * std::min(critic_first_steps, INT64_MAX / 2)}));
  return weight;
}

void AddStartingDefaults(const v1::JobSpec& job, v1::JobSpec& defaults) {
  if (!StartsWell(job)) return;
  const int64_t steps = std::max<int64_t>(job.stop().steps(), 1);
  // A short job does little but imitate, which gives more for its steps than rewards do.
  const int64_t usual = job.has_imitation() ? std::min(kImitationSteps, steps - steps / 4)
                        : job.has_sac()     ? std::min(kSoftCriticSteps, steps / 2)
                                            : std::min(kFineTuningCriticSteps, steps / 4);
  const int64_t first =
      job.optimizer().has_critic_first_steps() ? job.optimizer().critic_first_steps() : usual;
  defaults.mutable_optimizer()->set_critic_first_steps(first);
  if (job.has_sac()) defaults.mutable_sac()->set_target_entropy_share(kEntropyShare);
  if (!job.has_imitation()) return;
  *defaults.mutable_imitation()->mutable_weight() = FadingWeight(first, steps);
  if (!job.has_sac() && !FineTunes(job)) defaults.mutable_model()->set_log_std(kImitationLogStd);
}

}  // namespace eligo
