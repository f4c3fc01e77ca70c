// Drive a car out of a valley that is too steep for its engine.
#pragma once

#include "worker/envs/tasks/rules.h"

namespace eligo {

// What the two tasks share.
struct Valley {
  static constexpr std::array kShape = {2};
  static constexpr double kLeftWall = -1.2;
  static constexpr double kRightEnd = 0.6;
  static constexpr double kMaxSpeed = 0.07;

  struct State {
    double position;
    double velocity;
  };

  // The least velocity at which the goal counts.
  double goal_velocity = 0;
  void VisitOptions(auto visit) { visit("goal_velocity", goal_velocity); }

  constexpr State Reset(RandomStream& random) const { return {random.Uniform(-0.6, -0.4), 0}; }

  // Returns whether the car has arrived.
  constexpr bool Drive(State& state, double push, double goal) const {
    const double slope = 0.0025 * SinCos(3 * state.position).cos;
    const double velocity = Clip(state.velocity + (push - slope), -kMaxSpeed, kMaxSpeed);
    const double position = state.position + velocity;
    state = {Clip(position, kLeftWall, kRightEnd),
             position <= kLeftWall && velocity < 0 ? 0 : velocity};
    return state.velocity >= goal_velocity && state.position >= goal;
  }

  constexpr void Observe(const State& state, float* out) const {
    out[0] = static_cast<float>(state.position);
    out[1] = static_cast<float>(state.velocity);
  }

  constexpr bool IsValid(const State& state) const {
    return state.position >= kLeftWall && state.position <= kRightEnd &&
           IsWithin(state.velocity, kMaxSpeed);
  }
};

// Push left (0), coast (1) or push right (2). Every step costs 1.
struct MountainCar : Valley {
  static constexpr std::string_view kName = "MountainCar-v0";
  static constexpr int kMaxSteps = 200;
  static constexpr int kActions = 3;

  constexpr Outcome Step(State& state, int action) const {
    return {-1, Drive(state, 0.001 * (action - 1), 0.5)};
  }
};

// The goal pays 100, and fuel costs.
struct MountainCarContinuous : Valley {
  static constexpr std::string_view kName = "MountainCarContinuous-v0";
  static constexpr int kMaxSteps = 999;
  static constexpr float kActionBound = 1;

  constexpr Outcome Step(State& state, float throttle) const {
    const bool arrived = Drive(state, 0.0015 * Clip(throttle, -kActionBound, kActionBound), 0.45);
    return {(arrived ? 100.0 : 0.0) - 0.1 * throttle * throttle, arrived};
  }
};

}  // namespace eligo
