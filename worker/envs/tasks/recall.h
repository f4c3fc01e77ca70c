#pragma once

#include "worker/envs/tasks/rules.h"

namespace eligo {

// Name the cue that the episode began with. Features 0 to 3 show it for one step, blank steps
// follow, and then feature 4 asks. The right answer pays 1; without memory it comes one time in
// four. Actions before the question change nothing, so they cannot serve as notes.
struct Recall {
  static constexpr std::string_view kName = "Recall-v0";
  static constexpr std::array kShape = {5};
  static constexpr int kMaxSteps = 13;
  static constexpr int kActions = 4;
  static constexpr int kEarliestQuestion = 4;

  struct State {
    int32_t cue;
    int32_t question;  // The time at which it is asked.
    int32_t time;
  };

  constexpr State Reset(RandomStream& random) const {
    return {static_cast<int32_t>(random.Uniform(0, kActions)),
            static_cast<int32_t>(random.Uniform(kEarliestQuestion, kMaxSteps)), 0};
  }

  constexpr Outcome Step(State& state, int action) const {
    const bool asked = state.time++ == state.question;
    return {asked && action == state.cue ? 1.0 : 0.0, asked};
  }

  constexpr void Observe(const State& state, float* out) const {
    for (int cue = 0; cue < kActions; ++cue) out[cue] = state.time == 0 && cue == state.cue;
    out[kActions] = state.time == state.question;
  }

  constexpr bool IsValid(const State& state) const {
    return state.cue >= 0 && state.cue < kActions && state.question >= kEarliestQuestion &&
           state.question < kMaxSteps && state.time >= 0 && state.time <= state.question;
  }
};

}  // namespace eligo
