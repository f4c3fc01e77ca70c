#include "core/job/ppo_defaults.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/log/absl_check.h"
#include "core/job/model.h"
#include "core/job/starting_defaults.h"
#include "google/protobuf/text_format.h"

namespace eligo {
namespace {

constexpr std::string_view kAtEveryBudget = R"(
    model {
      layers {
        shared: [{flatten {}}]
        actor: [{linear {size: 64}}, {tanh {}}, {linear {size: 64}}, {tanh {}}]
        critic: [{linear {size: 64}}, {layer_norm {}}, {relu {}},
                 {linear {size: 64}}, {layer_norm {}}, {relu {}}]
      }
    }
    optimizer { beta2: 0.99 max_gradient_norm: 0.5 })";

// Rivals have to learn more than one way to play, and so need a larger model.
constexpr std::string_view kForGames = R"(
    model {
      layers {
        shared: [{flatten {}}]
        actor: [{linear {size: 128}}, {relu {}}, {linear {size: 128}}, {relu {}}]
        critic: [{linear {size: 128}}, {layer_norm {}}, {relu {}},
                 {linear {size: 128}}, {layer_norm {}}, {relu {}}]
      }
    }
    optimizer { beta2: 0.99 max_gradient_norm: 0.5 })";
constexpr int64_t kDecisionsOfTable = 64;  // In a rollout.
constexpr int64_t kLargestMinibatchOfGame = 512;
constexpr double kLongGamesRate = 1.5e-3;
constexpr double kRivalsEntropyWeight = 0.15;
constexpr double kLastRivalsEntropyWeight = 0.09;

// With few steps to spend, a job learns after each few, and for longer from each.
struct Regime {
  int64_t budget;   // The largest that it is for.
  int64_t samples;  // In a rollout, over all shards.
  int envs;
  int64_t minibatch;
  int epochs;
  double learning_rate;
  double input_variance;
};
constexpr Regime kRegimes[] = {
    {20'000, 256, 4, 64, 20, 1.5e-3, 1},       {60'000, 512, 4, 64, 20, 1.5e-3, 1},
    {200'000, 1024, 8, 64, 10, 1e-3, 1},       {600'000, 2048, 8, 128, 10, 1e-3, 0.5},
    {2'000'000, 2048, 8, 128, 10, 5e-4, 0.25}, {INT64_MAX, 4096, 16, 256, 10, 5e-4, 0.25},
};
constexpr int kShards = 4;
// Of one environment in a rollout. A memory learns nothing from before the rollout's start.
constexpr int64_t kFewestSteps = 16;
constexpr int64_t kFewestRecurrentSteps = 128;
constexpr int64_t kMostSteps = 65'536;
constexpr int64_t kMostMinibatches = 16;
constexpr int64_t kHeldNoiseSteps = 30'000;
constexpr int kMostHeldActions = 2;
constexpr double kFineTuningRate = 3e-4;
constexpr double kNoiseWeight = 1e-3;
constexpr double kGaeLambda = 0.8;
constexpr double kRecurrentGaeLambda = 0.92;

// Where another rule may stop the job, `stop.steps` is often only a ceiling.
constexpr int64_t kBudgetWithTarget = 100'000;
constexpr int64_t kDecaySteps = 2'000'000;
constexpr double kLastRate = 1e-4;

bool HasTarget(const v1::StopSpec& stop) {
  return stop.has_mean_return() || stop.has_evaluation_return() || stop.has_patience() ||
         stop.has_seconds();
}

int64_t DivideUp(int64_t dividend, int64_t divisor) { return (dividend - 1) / divisor + 1; }

// At most `wanted`, and such that the last rollout ends soon after the job's last step.
int64_t FittedSteps(int64_t wanted, int64_t envs, int64_t job_steps) {
  const int64_t each = DivideUp(job_steps, envs);
  const int64_t rollouts = DivideUp(each, wanted);
  const bool close = rollouts * wanted - each <= each / 200;
  return close || rollouts == 1 ? wanted : DivideUp(each, rollouts);
}

int64_t StepsOf(const v1::JobSpec& job) {
  return std::clamp<int64_t>(job.stop().steps(), 1, INT64_MAX / 2);
}

// The rollout, and its epochs and minibatches.
void SetSizes(const v1::JobSpec& job, const Regime& regime, v1::JobSpec& defaults) {
  const v1::RolloutSpec& given = job.rollout();
  const auto given_or = [](int64_t value, int64_t fallback) {
    return value > 0 ? value : fallback;
  };
  const int64_t shards = given_or(given.shards(), kShards);
  const bool recurrent = IsRecurrent(job.model());
  // A shard must have enough for the minibatches that the job asks for.
  const int64_t asked = given_or(job.ppo().minibatches(), 1);
  const int64_t fewest_envs =
      recurrent ? asked
                : DivideUp(std::max<int64_t>(asked, 2), given_or(given.steps(), kMostSteps));
  const int64_t envs_per_shard =
      given_or(given.envs_per_shard(), std::max(DivideUp(regime.envs, shards), fewest_envs));
  const int64_t envs = shards * envs_per_shard;
  const int64_t fewest = recurrent ? kFewestRecurrentSteps
                                   : std::max(kFewestSteps, DivideUp(4 * asked, envs_per_shard));
  const int64_t wanted = std::min(std::max(regime.samples / envs, fewest), kMostSteps);
  const int64_t steps = given_or(given.steps(), FittedSteps(wanted, envs, StepsOf(job)));
  v1::RolloutSpec& rollout = *defaults.mutable_rollout();
  rollout.set_shards(shards);
  rollout.set_envs_per_shard(envs_per_shard);
  rollout.set_steps(steps);

  v1::PpoSpec& ppo = *defaults.mutable_ppo();
  const int64_t sequences = envs_per_shard * (recurrent ? 1 : steps);
  const int64_t samples = std::min(envs, regime.samples * kMostMinibatches) * steps;
  ppo.set_minibatches(std::min({DivideUp(samples, regime.minibatch), kMostMinibatches, sequences}));
  ppo.set_epochs(regime.epochs);
}

// From `start` to 0 over the job, or to `last` over a fixed number of steps if the job's are only a
// ceiling.
v1::Schedule Falling(const v1::JobSpec& job, double start, double last) {
  v1::Schedule schedule;
  schedule.set_start(start);
  schedule.set_end(0);
  if (HasTarget(job.stop()) && StepsOf(job) > kDecaySteps) {
    schedule.set_end(last);
    schedule.set_steps(kDecaySteps);
  }
  return schedule;
}

void SetExploration(const v1::JobSpec& job, v1::PpoSpec& ppo) {
  const bool untrained = !StartsWell(job);
  ppo.mutable_held_noise()->set_start(untrained ? 1 : 0);
  ppo.mutable_held_noise()->set_end(0);
  ppo.mutable_held_noise()->set_steps(std::min(kHeldNoiseSteps, DivideUp(StepsOf(job), 4)));
  if (!job.ppo().has_held_noise()) ppo.set_held_noise_max_actions(kMostHeldActions);

  // Advantages that keep their size are small on a plateau, where the noise can then grow again.
  // That size is known only if the rewards are normalised, and the usual entropy weights are for
  // advantages of size 1.
  const bool raw_rewards = job.normalize().has_rewards() && !job.normalize().rewards();
  const v1::PpoSpec& given = job.ppo();
  ppo.set_normalize_advantages(given.has_normalize_advantages()
                                   ? given.normalize_advantages()
                                   : raw_rewards || given.entropy_weight().start() > 0);
  if (untrained && !raw_rewards && !ppo.normalize_advantages()) {
    *ppo.mutable_noise_weight() = Falling(job, kNoiseWeight, 0);
    // A job whose rate ignores `stop.steps` can be extended without changing any schedule.
    const v1::Schedule& rate = job.optimizer().learning_rate();
    const bool fixed_rate = rate.has_start() && (!rate.has_end() || rate.has_steps());
    if (fixed_rate && !ppo.noise_weight().has_steps()) {
      ppo.mutable_noise_weight()->set_steps(StepsOf(job));
    }
  }
}

}  // namespace

v1::JobSpec PpoDefaults(const v1::JobSpec& job) {
  const bool game = job.env().has_pettingzoo();
  v1::JobSpec defaults;
  ABSL_CHECK(
      google::protobuf::TextFormat::ParseFromString(game ? kForGames : kAtEveryBudget, &defaults));
  const int64_t budget =
      HasTarget(job.stop()) ? std::min(StepsOf(job), kBudgetWithTarget) : StepsOf(job);
  Regime regime = *std::ranges::lower_bound(kRegimes, budget, {}, &Regime::budget);
  if (game) {
    // Python steps a shard's tables in one call, and a decision is cheaper than a step.
    regime.envs = static_cast<int>(regime.samples / kDecisionsOfTable);
    regime.epochs = regime.epochs * 2 / 5;
    // Each update packs the larger model's weights anew, so there are fewer.
    regime.minibatch = std::min(regime.samples / 4, kLargestMinibatchOfGame);
    // A mixed strategy settles only under a rate that falls slowly, which a long job's does anyway.
    if (regime.budget == INT64_MAX) regime.learning_rate = kLongGamesRate;
  }
  SetSizes(job, regime, defaults);
  SetExploration(job, *defaults.mutable_ppo());
  defaults.mutable_ppo()->set_gae_lambda(IsRecurrent(job.model()) ? kRecurrentGaeLambda
                                                                  : kGaeLambda);
  if (!job.ppo().has_recompute_advantages() && !job.env().has_builtin() &&
      !job.env().has_plugin()) {
    defaults.mutable_ppo()->set_recompute_for_images(false);
  }
  defaults.mutable_model()->set_input_variance(regime.input_variance);
  *defaults.mutable_optimizer()->mutable_learning_rate() =
      Falling(job, FineTunes(job) ? kFineTuningRate : regime.learning_rate, kLastRate);
  if (game) {
    v1::Schedule& entropy = *defaults.mutable_agents()->mutable_entropy_weight();
    entropy = Falling(job, kRivalsEntropyWeight, 0);
    entropy.set_end(kLastRivalsEntropyWeight);
  }
  return defaults;
}

}  // namespace eligo
