// The one loop behind every built-in task: time limits, resets, masks and saved states.
#pragma once

#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "core/base/random.h"
#include "core/base/status_macros.h"
#include "core/base/vectorize.h"
#include "worker/envs/environment.h"
#include "worker/envs/saved_state.h"
#include "worker/envs/tasks/rules.h"

namespace eligo {

// `Rules` is as tasks/rules.h describes. An action that the task does not have, or has masked, is
// an error.
template <typename Rules>
class BuiltinBatch final : public Environment {
 public:
  // `options` spells out the options in `rules`, so that a state saved under others is refused.
  BuiltinBatch(const Rules& rules, std::string_view options, int64_t max_steps,
               const EnvRange& range)
      : rules_(rules),
        range_(range),
        owner_(absl::StrCat(Rules::kName, " with ", options, "a limit of ", max_steps,
                            " steps, seed ", range.seed, ", ", range.count,
                            " environments from number ", range.first)),
        states_(range.count),
        episodes_(range.count),
        terminated_(range.count) {
    for (const int size : ShapeOf(rules)) task_.add_observation_shape(size);
    task_.set_max_episode_steps(max_steps);
    if constexpr (kDiscrete) {
      task_.mutable_discrete()->add_sizes(Rules::kActions);
      task_.mutable_discrete()->set_masked(kMasked);
    } else {
      task_.mutable_continuous()->add_low(-Rules::kActionBound);
      task_.mutable_continuous()->add_high(Rules::kActionBound);
    }
  }

  const v1::Task& task() const override { return task_; }

  absl::Status Start(const Observations& out) override {
    for (int env = 0; env < range_.count; ++env) BeginEpisode(env, 0);
    Show(out);
    return absl::OkStatus();
  }

  absl::Status Step(const Actions& actions, const Transitions& out) override {
    const Action* chosen = nullptr;
    if constexpr (kDiscrete) {
      chosen = actions.discrete.data();
    } else {
      chosen = actions.continuous.data();
    }
    for (int env = 0; env < range_.count; ++env) {
      if (!Accepts(states_[env], chosen[env])) [[unlikely]] {
        return absl::InvalidArgumentError(absl::StrCat(
            Rules::kName, ": environment ", range_.first + env, " got the illegal action ",
            chosen[env], " at step ", episodes_[env].steps, " of its episode"));
      }
    }
    StepAll(rules_, range_.count, chosen, states_.data(), out.rewards.data(), terminated_.data());
    const int64_t max_steps = task_.max_episode_steps();
    for (int env = 0; env < range_.count; ++env) {
      const bool out_of_time = ++episodes_[env].steps == max_steps;
      out.endings[env] = EndingOf(terminated_[env], out_of_time);
      if (out.endings[env] == Ending::kNone) continue;
      rules_.Observe(states_[env], &out.last_observations[env * ObservationSize(rules_)]);
      if (!out.last_masks.empty()) ShowMask(env, out.last_masks);
      BeginEpisode(env, episodes_[env].number + 1);
    }
    Show(out.next);
    return absl::OkStatus();
  }

  std::string Save() const override {
    return PackState(owner_,
                     {std::as_bytes(std::span(states_)), std::as_bytes(std::span(episodes_))});
  }

  absl::Status Restore(std::string_view state, const Observations& out,
                       std::span<uint8_t> abandoned) override {
    ELIGO_RETURN_IF_ERROR(UnpackState(state, owner_,
                                      {std::as_writable_bytes(std::span(states_)),
                                       std::as_writable_bytes(std::span(episodes_))}));
    for (int env = 0; env < range_.count; ++env) {
      const int64_t steps = episodes_[env].steps;
      if (!rules_.IsValid(states_[env]) || steps < 0 || steps >= task_.max_episode_steps()) {
        return absl::DataLossError(absl::StrCat(Rules::kName, ": environment ", range_.first + env,
                                                " was saved in a state that it cannot be in"));
      }
    }
    std::ranges::fill(abandoned, 0);
    Show(out);
    return absl::OkStatus();
  }

  std::optional<BuiltinMemory> builtin() override {
    return BuiltinMemory{Rules::kName, task_.max_episode_steps(),
                         std::as_bytes(std::span(&rules_, 1)),
                         std::as_writable_bytes(std::span(states_)), episodes_};
  }

 private:
  using State = Rules::State;
  using Action = ActionOf<Rules>;
  static constexpr bool kDiscrete = kIsDiscrete<Rules>;
  static constexpr bool kMasked = kIsMasked<Rules>;

  // These two loops hold nothing but the rules, so that they vectorise.
  [[gnu::flatten]] ELIGO_VECTORIZED static void StepAll(const Rules& __restrict rules, size_t count,
                                                        const Action* __restrict actions,
                                                        State* __restrict states,
                                                        double* __restrict rewards,
                                                        int32_t* __restrict terminated) {
    for (size_t env = 0; env < count; ++env) {
      Outcome outcome = rules.Step(states[env], actions[env]);
      rewards[env] = outcome.reward;
      terminated[env] = outcome.terminated;
    }
  }

  [[gnu::flatten]] ELIGO_VECTORIZED static void ObserveAll(const Rules& __restrict rules,
                                                           size_t count,
                                                           const State* __restrict states,
                                                           float* __restrict out) {
    const size_t size = ObservationSize(rules);
    for (size_t env = 0; env < count; ++env) rules.Observe(states[env], out + env * size);
  }

  bool Accepts([[maybe_unused]] const State& state, Action action) const {
    if constexpr (kDiscrete) {
      if (action < 0 || action >= Rules::kActions) return false;
      if constexpr (kMasked) return rules_.IsLegal(state, action);
      return true;
    } else {
      return std::isfinite(action);
    }
  }

  void BeginEpisode(int env, uint64_t number) {
    RandomStream random(range_.seed, Purpose::kReset, range_.first + env, number);
    states_[env] = rules_.Reset(random);
    episodes_[env] = {number, 0};
  }

  void Show(const Observations& out) const {
    ObserveAll(rules_, range_.count, states_.data(), out.values.data());
    for (int env = 0; kMasked && env < range_.count; ++env) ShowMask(env, out.masks);
  }

  void ShowMask([[maybe_unused]] int env, [[maybe_unused]] std::span<uint8_t> masks) const {
    if constexpr (kMasked) {
      for (int action = 0; action < Rules::kActions; ++action) {
        masks[env * Rules::kActions + action] = rules_.IsLegal(states_[env], action);
      }
    }
  }

  const Rules rules_;
  const EnvRange range_;
  const std::string owner_;
  v1::Task task_;
  std::vector<State> states_;
  std::vector<BuiltinMemory::Episode> episodes_;
  std::vector<int32_t> terminated_;  // As wide as an action, which keeps the vectors short.
};

}  // namespace eligo
