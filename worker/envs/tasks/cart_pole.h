#pragma once

#include "worker/envs/tasks/rules.h"

namespace eligo {

// Keep a pole upright by pushing its cart left (0) or right (1).
struct CartPole {
  static constexpr std::string_view kName = "CartPole-v1";
  static constexpr std::array kShape = {4};
  static constexpr int kMaxSteps = 500;
  static constexpr int kActions = 2;
  static constexpr double kMaxPosition = 2.4;
  static constexpr double kMaxAngle = 12 * kPi / 180;

  struct State {
    double position;
    double velocity;
    double angle;
    double spin;
  };

  // Pays -1 for the fall and nothing else, instead of 1 for every step.
  bool sutton_barto_reward = false;
  // Shows the position and the angle alone.
  bool hide_velocities = false;
  void VisitOptions(auto visit) {
    visit("sutton_barto_reward", sutton_barto_reward);
    visit("hide_velocities", hide_velocities);
  }
  constexpr int Width() const { return hide_velocities ? 2 : kShape[0]; }

  constexpr State Reset(RandomStream& random) const {
    return {random.Uniform(-0.05, 0.05), random.Uniform(-0.05, 0.05), random.Uniform(-0.05, 0.05),
            random.Uniform(-0.05, 0.05)};
  }

  // One explicit Euler step.
  constexpr Outcome Step(State& state, int action) const {
    constexpr double kGravity = 9.8;
    constexpr double kSeconds = 0.02;
    constexpr double kHalfLength = 0.5;
    constexpr double kMass = 1.1;
    constexpr double kPoleShare = 0.1 / kMass;
    constexpr double kPush = 10 / kMass;

    auto [sin, cos] = SinCos(state.angle);
    const double drive =
        (2 * action - 1) * kPush + kPoleShare * kHalfLength * state.spin * state.spin * sin;
    const double turning =
        (kGravity * sin - drive * cos) / (kHalfLength * (4.0 / 3 - kPoleShare * cos * cos));
    const double acceleration = drive - kPoleShare * kHalfLength * turning * cos;
    state = {state.position + kSeconds * state.velocity, state.velocity + kSeconds * acceleration,
             state.angle + kSeconds * state.spin, state.spin + kSeconds * turning};

    const bool fell = !IsWithin(state.position, kMaxPosition) || !IsWithin(state.angle, kMaxAngle);
    const double penalty = sutton_barto_reward ? 1 : 0;
    return {1 - penalty - (fell ? penalty : 0), fell};
  }

  constexpr void Observe(const State& state, float* out) const {
    out[0] = static_cast<float>(state.position);
    out[1] = static_cast<float>(hide_velocities ? state.angle : state.velocity);
    if (hide_velocities) return;
    out[2] = static_cast<float>(state.angle);
    out[3] = static_cast<float>(state.spin);
  }

  constexpr bool IsValid(const State& state) const {
    // Any faster, and the last step would have come from out of bounds.
    constexpr double kMaxSpeed = 1000;
    return IsWithin(state.position, kMaxPosition) && IsWithin(state.velocity, kMaxSpeed) &&
           IsWithin(state.angle, kMaxAngle) && IsWithin(state.spin, kMaxSpeed);
  }
};

}  // namespace eligo
