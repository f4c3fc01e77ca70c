// `eligo envs` and `eligo eval`: the commands that need an environment and no coordinator.
#include <algorithm>
#include <cmath>
#include <format>
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "core/files.h"
#include "core/status_macros.h"
#include "core/text.h"
#include "worker/envs/factory.h"
#include "worker/learn/evaluate.h"

namespace eligo::cli {
namespace {

std::string DescribeActions(const v1::Task& task) {
  if (task.has_discrete()) {
    return absl::StrCat("one of ", absl::StrJoin(task.discrete().sizes(), " x "),
                        task.discrete().masked() ? ", masked" : "");
  }
  return absl::StrCat("from [", absl::StrJoin(task.continuous().low(), ", "), "] to [",
                      absl::StrJoin(task.continuous().high(), ", "), "]");
}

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

int ListEnvs(bool json) {
  Json list = Json::array();
  std::vector<std::vector<std::string>> rows = {{"TASK", "OBSERVATION", "ACTION", "TIME LIMIT"}};
  for (const std::string_view name : BuiltinTaskNames()) {
    v1::EnvSpec spec;
    spec.set_builtin(name);
    const auto environment = MakeEnvironment(spec, {});
    if (!environment.ok()) return Refuse(environment.status());
    const v1::Task& task = (*environment)->task();
    list.emplace_back(Json{{"name", name}}).update(ToJson(task));
    rows.push_back({std::string(name), ShapeToString(task.observation_shape()),
                    DescribeActions(task), absl::StrCat(task.max_episode_steps())});
  }
  json ? PrintJson(list) : PrintTable(rows);
  return kDone;
}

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
