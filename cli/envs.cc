// `eligo envs`: the built-in tasks.
#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "core/tensor/manifest.h"
#include "worker/envs/kinds/factory.h"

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

}  // namespace eligo::cli
