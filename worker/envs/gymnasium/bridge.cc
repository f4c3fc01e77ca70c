#include "worker/envs/gymnasium/bridge.h"

#include <google/protobuf/util/json_util.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/job/metrics.h"
#include "core/job/option_variables.h"
#include "worker/envs/gymnasium/interpreter.h"
#include "worker/envs/widths.h"

namespace eligo {
namespace {

// Importing a large package can take minutes, however quick its steps are.
constexpr absl::Duration kLeastPatienceForMaking = absl::Minutes(10);

// Where the arrays of a batch are in the shared memory. Both sides go by `description`.
struct Places {
  Places(const Widths& widths, size_t metric_count, size_t envs)
      : current(Add<int32_t>("current", 1)),
        looks_batched(Add<uint8_t>("looks_batched", 1)),
        orders(Add<Order>("orders", envs)),
        seeds(Add<uint32_t>("seeds", envs)),
        choices(Add<int32_t>("choices", envs * widths.choices)),
        amounts(Add<float>("amounts", envs * widths.amounts)),
        rewards(Add<double>("rewards", envs)),
        endings(Add<Ending>("endings", envs)),
        observations(Add<float>("observations", envs * widths.observation)),
        last_observations(Add<float>("last_observations", envs * widths.observation)),
        masks(Add<uint8_t>("masks", envs * widths.mask)),
        wants_last_masks(Add<uint8_t>("wants_last_masks", 1)),
        last_masks(Add<uint8_t>("last_masks", envs * widths.mask)),
        metrics(Add<double>("metrics", envs * metric_count)) {}

  template <typename T>
  size_t Add(std::string_view name, size_t count) {
    constexpr size_t kAlignment = 64;
    const size_t begin = (bytes + kAlignment - 1) / kAlignment * kAlignment;
    bytes = begin + count * sizeof(T);
    absl::StrAppend(&description, " ", name, ":", begin, ":", bytes);
    return begin;
  }

  size_t bytes = 0;
  std::string description;
  size_t current, looks_batched, orders, seeds, choices, amounts, rewards, endings, observations,
      last_observations, masks, wants_last_masks, last_masks, metrics;
};

absl::Status AskFor(Interpreter& python, std::string_view command, absl::Duration patience,
                    google::protobuf::Message& message) {
  ELIGO_ASSIGN_OR_RETURN(const std::string answer, python.Ask(command, patience));
  return google::protobuf::util::JsonStringToMessage(answer, &message);
}

absl::StatusOr<v1::Trial> AskForTrial(Interpreter& python, std::string_view command,
                                      absl::Duration patience) {
  v1::Trial trial;
  ELIGO_RETURN_IF_ERROR(AskFor(python, command, patience, trial));
  trial.set_file(HidingVariables(trial.file()));
  for (std::string& warning : *trial.mutable_warnings()) warning = HidingVariables(warning);
  return trial;
}

class Bridge final : public Simulator {
 public:
  Bridge(std::shared_ptr<Launcher> launcher, std::unique_ptr<Interpreter> python, v1::Task task,
         v1::Trial survey, size_t metric_count, int count, absl::Duration patience)
      : launcher_(std::move(launcher)),
        python_(std::move(python)),
        task_(std::move(task)),
        survey_(std::move(survey)),
        widths_(task_),
        metric_count_(metric_count),
        places_(widths_, metric_count, count),
        count_(count),
        patience_(patience) {}

  absl::Status Attach() {
    ELIGO_ASSIGN_OR_RETURN(shared_, python_->Share(places_.bytes));
    return python_->Ask(absl::StrCat("attach", places_.description), patience_).status();
  }

  const v1::Task& task() const override { return task_; }
  v1::Trial Survey() const override {
    v1::Trial survey = survey_;
    survey.set_observations_look_batched(shared_[places_.looks_batched] != std::byte{0});
    return survey;
  }

  absl::StatusOr<Flaws> FindFlaws() override {
    ELIGO_RETURN_IF_ERROR(advanced_);
    ELIGO_ASSIGN_OR_RETURN(
        const v1::Trial found,
        AskForTrial(*python_, "flaws", std::max(patience_, kLeastPatienceForMaking)));
    return Flaws(found.warnings().begin(), found.warnings().end());
  }

  std::span<const double> metrics(int env) const override {
    const auto* all = reinterpret_cast<const double*>(shared_ + places_.metrics);
    return {all + env * metric_count_, metric_count_};
  }

  absl::Status Advance(std::span<const Order> orders, std::span<const uint32_t> seeds,
                       const Actions& actions, const Transitions& out) override {
    Put(orders, places_.orders);
    Put(seeds, places_.seeds);
    Put(actions.discrete, places_.choices);
    Put(actions.continuous, places_.amounts);
    shared_[places_.wants_last_masks] = std::byte{!out.last_masks.empty()};
    advanced_ = python_->Ask("advance", patience_, Current()).status();
    ELIGO_RETURN_IF_ERROR(advanced_);
    Get(places_.observations, out.next.values);
    Get(places_.masks, out.next.masks);
    Get(places_.last_masks, out.last_masks);
    Get(places_.rewards, out.rewards);
    Get(places_.endings, out.endings);
    const size_t width = widths_.observation;
    for (size_t env = 0; env < out.endings.size(); ++env) {
      if (!EndsEpisode(out.endings[env])) continue;
      Get(places_.last_observations + env * width * sizeof(float),
          out.last_observations.subspan(env * width, width));
    }
    return absl::OkStatus();
  }

  int current() const override { return std::clamp(int{*Current()}, 0, count_ - 1); }

 private:
  const volatile int32_t* Current() const {
    return reinterpret_cast<const int32_t*>(shared_ + places_.current);
  }

  template <typename T>
  void Put(std::span<const T> values, size_t place) {
    std::ranges::copy(std::as_bytes(values), shared_ + place);
  }

  template <typename T>
  void Get(size_t place, std::span<T> values) const {
    std::copy_n(shared_ + place, values.size_bytes(), std::as_writable_bytes(values).begin());
  }

  const std::shared_ptr<Launcher> launcher_;  // Keeps the unpacked code.
  const std::unique_ptr<Interpreter> python_;
  const v1::Task task_;
  const v1::Trial survey_;
  const Widths widths_;
  const size_t metric_count_;
  const Places places_;
  const int count_;
  const absl::Duration patience_;
  std::byte* shared_ = nullptr;
  absl::Status advanced_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Simulator>> MakeGymnasium(const v1::EnvSpec& spec,
                                                         const EnvRange& range,
                                                         std::shared_ptr<Launcher> launcher) {
  const absl::Duration patience =
      spec.has_timeout_seconds() ? absl::Seconds(spec.timeout_seconds()) : absl::InfiniteDuration();
  const absl::Duration for_making = std::max(patience, kLeastPatienceForMaking);
  std::string json;
  ELIGO_RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(
      spec, &json, {.preserve_proto_field_names = true}));

  ELIGO_ASSIGN_OR_RETURN(std::unique_ptr<Interpreter> python,
                         launcher->Launch(spec, range, for_making));
  constexpr std::array kMasks = {"unknown", "none", "present"};
  const std::string begin = absl::StrCat("begin ", kMasks[static_cast<int>(range.masks)], " ",
                                         range.count, " ", range.shielded ? 1 : 0, " ", json);
  ELIGO_RETURN_IF_ERROR(python->Ask(begin, for_making).status());
  for (int env = 0; env < (StepsInLockstep(spec) ? 1 : range.count); ++env) {
    const uint32_t seed =
        RandomStream(range.seed, Purpose::kMaking, range.first + env, 0).Bits32() >> 1;
    const bool records = env == 0 && range.masks != Masks::kUnknown;  // Not in a trial.
    const std::string file = records ? absl::BytesToHexString(launcher->access().video) : "";
    ELIGO_RETURN_IF_ERROR(python->Ask(absl::StrCat("make ", seed, " ", file), for_making).status());
  }
  v1::Task task;
  ELIGO_RETURN_IF_ERROR(AskFor(*python, "describe", patience, task));
  v1::Trial survey;
  if (range.masks == Masks::kUnknown) {
    ELIGO_ASSIGN_OR_RETURN(survey, AskForTrial(*python, "survey", patience));
  }

  auto bridge =
      std::make_unique<Bridge>(std::move(launcher), std::move(python), std::move(task),
                               std::move(survey), MetricKeys(spec).size(), range.count, patience);
  ELIGO_RETURN_IF_ERROR(bridge->Attach());
  return bridge;
}

}  // namespace eligo
