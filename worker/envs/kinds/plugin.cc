#include "worker/envs/kinds/plugin.h"

#include <dlfcn.h>
#include <google/protobuf/util/message_differencer.h>

#include <algorithm>
#include <cfenv>
#include <deque>
#include <exception>
#include <filesystem>
#include <limits>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "core/base/files.h"
#include "core/base/sha256.h"
#include "core/base/status_macros.h"
#include "core/base/text.h"
#include "core/job/option_variables.h"
#include "include/eligo/plugin.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

namespace fs = std::filesystem;

// In an observation, and among the options of an action.
constexpr double kMaxValues = 1 << 28;

// While it lives, this thread rounds as IEEE 754 has it. Rollouts flush subnormal numbers and
// restores do not, which would spoil a replay; and what a plugin changes must not reach the
// learner.
class StandardArithmetic {
 public:
  StandardArithmetic() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  StandardArithmetic(const StandardArithmetic&) = delete;
  ~StandardArithmetic() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_;
};

template <typename Function, typename... Arguments>
absl::Status Call(Function function, Arguments... arguments) {
  try {
    const EligoError error = function(arguments...);
    return error == nullptr ? absl::OkStatus()
                            : absl::InvalidArgumentError(Printable(HidingVariables(error)));
  } catch (const std::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("it threw: ", Printable(HidingVariables(error.what()))));
  } catch (...) {
    return absl::InvalidArgumentError("it threw an exception");
  }
}

struct Library {
  const EligoPlugin* plugin;
  v1::Trial survey;  // Empty unless it is for a trial.
};

// The hash that a file had when this process first loaded it, which may be just now.
std::string HashWhenLoaded(const fs::path& file, const std::string& now) {
  static std::mutex mutex;
  static auto* const hashes = new std::map<fs::path, std::string>;
  const std::scoped_lock lock(mutex);
  return hashes->try_emplace(file, now).first->second;
}

// A trial comes before any other use.
absl::StatusOr<Library> Load(const fs::path& file, bool for_trial) {
  const auto unfit = [&](const auto&... words) {
    return absl::FailedPreconditionError(Printable(absl::StrCat(file.string(), " ", words...)));
  };
  v1::Trial survey;
  if (for_trial) {
    const absl::StatusOr<std::string> bytes = ReadFile(file);
    if (!bytes.ok()) return unfit("cannot be loaded: ", bytes.status().message());
    survey.set_file(Printable(file.string()));
    survey.set_code_sha256(Sha256().Add(*bytes).Finish());
  }
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  // NOLINTNEXTLINE(concurrency-mt-unsafe): glibc keeps the message for each thread.
  if (library == nullptr) return unfit("cannot be loaded: ", dlerror());
  if (for_trial && HashWhenLoaded(file, survey.code_sha256()) != survey.code_sha256()) {
    return unfit("has changed since this process loaded it; restart the process");
  }
  const auto entry = reinterpret_cast<decltype(&eligo_plugin)>(dlsym(library, "eligo_plugin"));
  const EligoPlugin* plugin = entry != nullptr ? entry() : nullptr;
  if (plugin == nullptr)
    return unfit("has no eligo_plugin(); define it as eligo/plugin.h declares");
  if (plugin->version < 1 || plugin->version > ELIGO_PLUGIN_VERSION) {
    return unfit("has version ", plugin->version, " of the plugin interface, and this eligo has ",
                 ELIGO_PLUGIN_VERSION, "; build it with this eligo's plugin.h");
  }
  if (!plugin->create || !plugin->destroy || !plugin->reset || !plugin->step) {
    return unfit("must set each of create, destroy, reset and step");
  }
  return Library{plugin, std::move(survey)};
}

absl::StatusOr<Library> Find(std::string_view name, std::span<const std::string> folders,
                             bool for_trial) {
  if (name.find_first_of(std::string_view("/\0", 2)) != name.npos) {
    return absl::InvalidArgumentError(
        "it must be a name, not a path; give the folder in --plugin-dir");
  }
  const std::string file = absl::StrCat("lib", name, ".so");
  for (const std::string& folder : folders) {
    std::error_code ignored;
    const fs::path path = fs::absolute(fs::path(folder) / file, ignored);
    if (fs::exists(path, ignored)) return Load(path, for_trial);
  }
  return absl::FailedPreconditionError(
      Printable(absl::StrCat("there is no ", file, folders.empty() ? "" : " in ",
                             absl::StrJoin(folders, " or "), "; give its folder in --plugin-dir")));
}

// `env.options` as the header has them. They refer to the spec.
class Options {
 public:
  using Entries = google::protobuf::Map<std::string, v1::Value>;

  std::span<const EligoOption> Convert(const Entries& entries) {
    std::vector<EligoOption>& items = arrays_.emplace_back();
    for (const auto& [name, value] : entries) items.push_back(Convert(name.c_str(), value));
    std::ranges::sort(items, {},
                      [](const EligoOption& item) { return std::string_view(item.name); });
    return items;
  }

 private:
  EligoOption Convert(const char* name, const v1::Value& value) {
    std::span<const EligoOption> items;
    if (value.has_map()) items = Convert(value.map().entries());
    if (value.has_list()) {
      std::vector<EligoOption>& list = arrays_.emplace_back();
      for (const v1::Value& item : value.list().items()) list.push_back(Convert("", item));
      items = list;
    }
    // The header's kinds are the numbers of the fields.
    return {.name = name,
            .kind = value.kind_case(),
            .integer = value.flag() ? 1 : value.integer(),
            .real = value.has_integer() ? static_cast<double>(value.integer()) : value.real(),
            .text = value.text().c_str(),
            .items = items.data(),
            .count = items.size()};
  }

  std::deque<std::vector<EligoOption>> arrays_;
};

absl::StatusOr<v1::Task> ReadTask(const EligoTask& given) {
  const auto refuse = [](std::string_view rule) {
    return absl::InvalidArgumentError(absl::StrCat("its EligoTask must have ", rule));
  };
  if (given.observation_rank < 1 || given.observation_shape == nullptr) {
    return refuse("an observation_shape, and an observation_rank of 1 or more");
  }
  if ((given.choice_count > 0) == (given.real_count > 0)) {
    return refuse("either a choice_count or a real_count");
  }
  if (given.max_episode_steps < 0) return refuse("a max_episode_steps of 0 or more");
  v1::Task task;
  task.set_max_episode_steps(given.max_episode_steps);
  double values = 1;
  for (const int64_t size : std::span(given.observation_shape, given.observation_rank)) {
    values *= static_cast<double>(size);
    if (size < 1 || values > kMaxValues) return refuse("1 to 2^28 values in an observation");
    task.add_observation_shape(size);
  }
  if (given.choice_count > 0) {
    if (given.choice_sizes == nullptr) return refuse("choice_sizes");
    double options = 0;
    for (const int32_t size : std::span(given.choice_sizes, given.choice_count)) {
      options += size;
      if (size < 1 || options > kMaxValues) return refuse("choice_sizes of 1 to 2^28 in all");
      task.mutable_discrete()->add_sizes(size);
    }
    task.mutable_discrete()->set_masked(given.masked != 0);
    return task;
  }
  if (given.low == nullptr || given.high == nullptr) return refuse("low and high");
  if (given.masked != 0) return refuse("choices, if it is masked");
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (int i = 0; i < given.real_count; ++i) {
    const float low = given.low[i];
    const float high = given.high[i];
    if (!(low <= high) || low > kLargest || high < -kLargest) {
      return refuse(absl::StrCat("a finite number from low[", i, "] to high[", i, "]"));
    }
    task.mutable_continuous()->add_low(low);
    task.mutable_continuous()->add_high(high);
  }
  return task;
}

class PluginBatch final : public Simulator {
 public:
  explicit PluginBatch(const Library& library)
      : plugin_(*library.plugin), survey_(library.survey) {}

  ~PluginBatch() override {
    const StandardArithmetic arithmetic;
    for (const Instance& instance : instances_) plugin_.destroy(instance.state);
  }

  absl::Status Create(const v1::EnvSpec& spec, int count) {
    Options storage;
    const std::span<const EligoOption> options = storage.Convert(spec.options());
    while (std::ssize(instances_) < count) {
      void* state = nullptr;
      EligoTask given{};
      ELIGO_RETURN_IF_ERROR(Call(plugin_.create, options.data(), options.size(), &state, &given));
      instances_.push_back({.state = state});
      ELIGO_ASSIGN_OR_RETURN(const v1::Task task, ReadTask(given));
      if (instances_.size() == 1) task_ = task;
      if (!google::protobuf::util::MessageDifferencer::Equals(task, task_)) {
        return absl::InvalidArgumentError("two of its environments differ in their EligoTask");
      }
    }
    if (spec.has_max_episode_steps()) task_.set_max_episode_steps(spec.max_episode_steps());
    widths_ = Widths(task_);
    return absl::OkStatus();
  }

  const v1::Task& task() const override { return task_; }
  v1::Trial Survey() const override { return survey_; }

  absl::Status Advance(std::span<const Order> orders, std::span<const uint32_t> seeds,
                       const Actions& actions, const Transitions& out) override {
    const StandardArithmetic arithmetic;
    for (size_t env = 0; env < instances_.size(); ++env) {
      if (orders[env] == Order::kWait) continue;
      current_ = env;
      if (orders[env] == Order::kStep) {
        ELIGO_RETURN_IF_ERROR(Step(env, actions, out));
        if (out.endings[env] == Ending::kNone) continue;
      }
      EligoFrame frame = BlankFrame(env, out.next);
      ELIGO_RETURN_IF_ERROR(Call(plugin_.reset, instances_[env].state, seeds[env], &frame));
      instances_[env].steps = 0;
    }
    return absl::OkStatus();
  }

  int current() const override { return current_; }

 private:
  struct Instance {
    void* state = nullptr;
    int64_t steps = 0;
  };

  // A value that the plugin does not write is NaN, and so fails the job by its index.
  EligoFrame BlankFrame(size_t env, const Observations& out) const {
    const std::span<float> row = out.values.subspan(env * widths_.observation, widths_.observation);
    const std::span<uint8_t> mask = out.masks.subspan(env * widths_.mask, widths_.mask);
    std::ranges::fill(row, std::numeric_limits<float>::quiet_NaN());
    std::ranges::fill(mask, 1);
    return {.observation = row.data(), .mask = mask.empty() ? nullptr : mask.data()};
  }

  absl::Status Step(size_t env, const Actions& actions, const Transitions& out) {
    const size_t first = env * widths_.action;
    const EligoAction action = task_.has_discrete()
                                   ? EligoAction{.choices = &actions.discrete[first]}
                                   : EligoAction{.reals = &actions.continuous[first]};
    EligoFrame frame = BlankFrame(env, out.next);
    ELIGO_RETURN_IF_ERROR(Call(plugin_.step, instances_[env].state, &action, &frame));
    const bool out_of_time = ++instances_[env].steps == task_.max_episode_steps();
    out.rewards[env] = frame.reward;
    out.endings[env] = frame.terminated                 ? Ending::kTerminated
                       : frame.truncated || out_of_time ? Ending::kTruncated
                                                        : Ending::kNone;
    if (out.endings[env] != Ending::kNone) {
      const size_t row = env * widths_.observation;
      std::copy_n(&out.next.values[row], widths_.observation, &out.last_observations[row]);
      if (!out.last_masks.empty()) {
        std::copy_n(frame.mask, widths_.mask, &out.last_masks[env * widths_.mask]);
      }
    }
    return absl::OkStatus();
  }

  const EligoPlugin& plugin_;
  const v1::Trial survey_;
  v1::Task task_;
  Widths widths_{task_};
  std::vector<Instance> instances_;
  int current_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Simulator>> MakePlugin(const v1::EnvSpec& spec,
                                                      const EnvRange& range,
                                                      std::span<const std::string> folders) {
  const StandardArithmetic arithmetic;
  ELIGO_ASSIGN_OR_RETURN(const Library library,
                         Find(spec.plugin(), folders, range.masks == Masks::kUnknown));
  auto batch = std::make_unique<PluginBatch>(library);
  ELIGO_RETURN_IF_ERROR(batch->Create(spec, range.count));
  return batch;
}

}  // namespace eligo
