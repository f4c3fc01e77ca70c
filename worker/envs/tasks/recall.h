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

  struct State {
    int32_t cue;       // In the last two bits. With noise, the others are its seed.
    int32_t question;  // The time at which it is asked.
    int32_t time;
  };

  StepRange delay = {4, kMaxSteps - 1};
  StandardDeviation noise;  // Above 0, it is that of two further features.
  void VisitOptions(auto visit) {
    visit("delay", delay);
    visit("noise", noise);
  }
  constexpr int Width() const { return kShape[0] + (noise.value > 0 ? 2 : 0); }
  constexpr int MaxSteps() const { return delay.most + 1; }

  constexpr State Reset(RandomStream& random) const {
    State state = {static_cast<int32_t>(random.Uniform(0, kActions)),
                   static_cast<int32_t>(random.Uniform(delay.least, delay.most + 1)), 0};
    if (noise.value > 0) state.cue += static_cast<int32_t>(random.Bits32() >> 3) * kActions;
    return state;
  }

  constexpr Outcome Step(State& state, int action) const {
    const bool asked = state.time++ == state.question;
    return {asked && action == state.cue % kActions ? 1.0 : 0.0, asked};
  }

  constexpr void Observe(const State& state, float* out) const {
    for (int cue = 0; cue < kActions; ++cue)
      out[cue] = state.time == 0 && cue == state.cue % kActions;
    out[kActions] = state.time == state.question;
    RandomStream random(state.cue / kActions, Purpose::kDynamics, 0, state.time);
    for (int i = kShape[0]; i < Width(); ++i) out[i] = noise.value * NearlyNormal(random.Bits64());
  }

  constexpr bool IsValid(const State& state) const {
    return state.cue >= 0 && (noise.value > 0 || state.cue < kActions) &&
           state.question >= delay.least && state.question <= delay.most && state.time >= 0 &&
           state.time <= state.question;
  }

  // The sum of eight uniform bytes, with mean 0 and variance 1.
  static constexpr double NearlyNormal(uint64_t bytes) {
    constexpr double kDeviation = 209.02152999152983;  // √(8·(256² − 1)/12)
    int sum = 0;
    for (int i = 0; i < 8; ++i) sum += static_cast<int>(bytes >> 8 * i & 255);
    return (sum - 8 * 127.5) / kDeviation;
  }
};

}  // namespace eligo
