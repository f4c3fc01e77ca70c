#include "worker/envs/kinds/builtin.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "core/base/status_macros.h"
#include "core/job/scalars.h"
#include "core/job/wording.h"
#include "worker/envs/kinds/builtin_batch.h"
#include "worker/envs/tasks/all.h"

namespace eligo {
namespace {

// Fills a built-in task's options from `env.options`, as its rules visit them.
class OptionReader {
 public:
  explicit OptionReader(const v1::EnvSpec& spec) : spec_(spec) {}

  void operator()(std::string_view name, bool& option) {
    if (const v1::Value* value = Find(name)) {
      if (!value->has_flag()) Refuse(name, "true or false");
      option = value->flag();
    }
    if (option || name == "sutton_barto_reward")
      absl::StrAppend(&summary_, name, option ? " true, " : " false, ");
  }

  void operator()(std::string_view name, double& option) {
    if (const v1::Value* value = Find(name)) {
      option = value->has_integer() ? static_cast<double>(value->integer()) : value->real();
      if (!(value->has_integer() || value->has_real()) || !std::isfinite(option)) {
        Refuse(name, "a finite number, without quotes, commas or underscores");
      }
    }
    absl::StrAppend(&summary_, name, " ", FormatReal(option), ", ");
  }

  void operator()(std::string_view name, StandardDeviation& option) {
    const size_t before = summary_.size();
    (*this)(name, option.value);
    if (option.value == 0) summary_.resize(before);
    if (option.value < 0 || option.value > StandardDeviation::kMost) {
      Refuse(name, absl::StrCat("from 0 to ", StandardDeviation::kMost));
    }
  }

  void operator()(std::string_view name, StepRange& option) {
    const v1::Value* value = Find(name);
    if (value == nullptr) return;
    const bool pair = value->list().items_size() == 2;
    const int64_t least = (pair ? value->list().items(0) : *value).integer();
    const int64_t most = (pair ? value->list().items(1) : *value).integer();
    if (least < 1 || most < least || most > StepRange::kMost) {
      return Refuse(name, absl::StrCat("a whole number from 1 to ", StepRange::kMost,
                                       ", or a range of them such as [32, 64]"));
    }
    const StepRange given = {static_cast<int>(least), static_cast<int>(most)};
    if (std::exchange(option, given) != given)
      absl::StrAppend(&summary_, name, " ", least, " to ", most, ", ");
  }

  // The options with their values, or the first fault. Saved states hold this text, so an option
  // that some of them lack is left out at its default.
  absl::StatusOr<std::string> Finish() const {
    ELIGO_RETURN_IF_ERROR(status_);
    for (const auto& [key, value] : spec_.options()) {
      if (std::ranges::find(names_, key) != names_.end()) continue;
      return absl::InvalidArgumentError(absl::StrCat("env.options: unknown option ", Quoted(key),
                                                     " for ", spec_.builtin(), "; ",
                                                     SuggestName(key, names_)));
    }
    return summary_;
  }

 private:
  const v1::Value* Find(std::string_view name) {
    names_.push_back(name);
    const auto found = spec_.options().find(name);
    return found == spec_.options().end() ? nullptr : &found->second;
  }

  void Refuse(std::string_view name, std::string_view wanted) {
    status_.Update(
        absl::InvalidArgumentError(absl::StrCat("env.options.", name, " must be ", wanted)));
  }

  const v1::EnvSpec& spec_;
  std::vector<std::string_view> names_;
  std::string summary_;
  absl::Status status_;
};

template <typename Rules>
absl::StatusOr<std::unique_ptr<Environment>> MakeBatch(const v1::EnvSpec& spec,
                                                       const EnvRange& range) {
  Rules rules;
  OptionReader reader(spec);
  if constexpr (requires { rules.VisitOptions(std::ref(reader)); }) {
    rules.VisitOptions(std::ref(reader));
  }
  ELIGO_ASSIGN_OR_RETURN(const std::string options, reader.Finish());
  const int64_t max_steps =
      spec.has_max_episode_steps() ? spec.max_episode_steps() : MaxStepsOf(rules);
  return std::make_unique<BuiltinBatch<Rules>>(rules, options, max_steps, range);
}

template <typename... Rules>
constexpr auto TableOf(TaskList<Rules...> /*tasks*/) {
  return std::array{std::pair(Rules::kName, &MakeBatch<Rules>)...};
}

constexpr auto kBuiltinTasks = TableOf(BuiltinTasks());

}  // namespace

absl::StatusOr<std::unique_ptr<Environment>> MakeBuiltin(const v1::EnvSpec& spec,
                                                         const EnvRange& range) {
  for (const auto& [name, make] : kBuiltinTasks) {
    if (name == spec.builtin()) return make(spec, range);
  }
  return absl::InvalidArgumentError(absl::StrCat("env.builtin: unknown task ",
                                                 Quoted(spec.builtin()), "; ",
                                                 SuggestName(spec.builtin(), BuiltinTaskNames())));
}

std::vector<std::string_view> BuiltinTaskNames() {
  std::vector<std::string_view> names(kBuiltinTasks.size());
  std::ranges::transform(kBuiltinTasks, names.begin(), [](const auto& task) { return task.first; });
  return names;
}

}  // namespace eligo
