// `eligo eval`: how well a policy plays.
#include <algorithm>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/output.h"
#include "core/base/files.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "worker/envs/kinds/factory.h"
#include "worker/rollout/evaluate.h"

namespace eligo::cli {
namespace {

absl::StatusOr<std::vector<EpisodeResult>> Play(const EvalArguments& arguments) {
  ELIGO_ASSIGN_OR_RETURN(const std::string file, ReadFile(arguments.policy, kMaxPolicyBytes));
  const absl::StatusOr<Policy> policy = ParsePolicy(file);
  if (!policy.ok()) return Annotate(policy.status(), arguments.policy);
  auto episodes = Evaluate(*policy, {arguments.episodes, arguments.seed, arguments.sample},
                           FactoryWith(arguments.access));
  if (!episodes.ok()) return Annotate(episodes.status(), arguments.policy);
  return episodes;
}

}  // namespace

int Eval(const EvalArguments& arguments, bool json) {
  KeepOutputForResults();
  const absl::StatusOr<std::vector<EpisodeResult>> episodes = Play(arguments);
  if (!episodes.ok()) return Refuse(episodes.status());
  const auto mean_of = [&](auto measure) {
    double sum = 0;
    for (const EpisodeResult& episode : *episodes) sum += std::invoke(measure, episode);
    return sum / episodes->size();
  };
  const double mean = mean_of(&EpisodeResult::total_reward);
  const double deviation = std::sqrt(mean_of(
      [&](const EpisodeResult& episode) { return std::pow(episode.total_reward - mean, 2); }));
  const auto [worst, best] = std::ranges::minmax(*episodes, {}, &EpisodeResult::total_reward);
  if (json) {
    PrintJson({{"episodes", episodes->size()},
               {"mean_return", mean},
               {"std_return", deviation},
               {"min_return", worst.total_reward},
               {"max_return", best.total_reward},
               {"mean_episode_length", mean_of(&EpisodeResult::length)}});
  } else {
    Print(std::format("mean return {:.2f} ± {:.2f} over {}, from {:.2f} to {:.2f}\n", mean,
                      deviation, Plural(episodes->size(), "episode"), worst.total_reward,
                      best.total_reward));
  }
  return kDone;
}

}  // namespace eligo::cli
