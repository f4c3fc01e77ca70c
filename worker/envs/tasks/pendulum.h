#pragma once

#include "worker/envs/tasks/rules.h"

namespace eligo {

// Swing a rod up and hold it there, with a motor too weak to lift it directly.
struct Pendulum {
  static constexpr std::string_view kName = "Pendulum-v1";
  static constexpr std::array kShape = {3};
  static constexpr int kMaxSteps = 200;
  static constexpr float kActionBound = 2;
  static constexpr double kMaxSpin = 8;

  struct State {
    double angle;  // From upright, between -pi and pi.
    double spin;
  };

  double gravity = 10;
  bool hide_velocities = false;
  void VisitOptions(auto visit) {
    visit("g", gravity);
    visit("hide_velocities", hide_velocities);
  }
  constexpr int Width() const { return hide_velocities ? 2 : kShape[0]; }

  constexpr State Reset(RandomStream& random) const {
    return {random.Uniform(-kPi, kPi), random.Uniform(-1, 1)};
  }

  // One semi-implicit Euler step, for a rod of mass and length 1.
  constexpr Outcome Step(State& state, float action) const {
    constexpr double kSeconds = 0.05;
    const double torque = Clip(action, -kActionBound, kActionBound);
    const double cost =
        state.angle * state.angle + 0.1 * state.spin * state.spin + 0.001 * torque * torque;
    const double turning = 1.5 * SinCos(state.angle).sin * gravity + 3 * torque;
    state.spin = Clip(state.spin + kSeconds * turning, -kMaxSpin, kMaxSpin);
    state.angle = WrapAngle(state.angle + kSeconds * state.spin);
    return {-cost, false};
  }

  constexpr void Observe(const State& state, float* out) const {
    auto [sin, cos] = SinCos(state.angle);
    out[0] = static_cast<float>(cos);
    out[1] = static_cast<float>(sin);
    if (!hide_velocities) out[2] = static_cast<float>(state.spin);
  }

  constexpr bool IsValid(const State& state) const {
    return IsWithin(state.angle, 2 * kPi) && IsWithin(state.spin, kMaxSpin);
  }
};

}  // namespace eligo
