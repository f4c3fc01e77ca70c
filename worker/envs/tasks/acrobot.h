#pragma once

#include "worker/envs/tasks/rules.h"

namespace eligo {

// Swing the tip of a double pendulum a link's length above its pivot, with a torque of -1, 0 or 1
// at the elbow.
struct Acrobot {
  static constexpr std::string_view kName = "Acrobot-v1";
  static constexpr std::array kShape = {6};
  static constexpr int kMaxSteps = 500;
  static constexpr int kActions = 3;
  static constexpr double kMaxShoulderSpin = 4 * kPi;
  static constexpr double kMaxElbowSpin = 9 * kPi;

  struct State {
    double shoulder;  // From hanging straight down.
    double elbow;     // From the upper link.
    double shoulder_spin;
    double elbow_spin;
  };

  constexpr State Reset(RandomStream& random) const {
    return {random.Uniform(-0.1, 0.1), random.Uniform(-0.1, 0.1), random.Uniform(-0.1, 0.1),
            random.Uniform(-0.1, 0.1)};
  }

  // One step of the classical Runge-Kutta method.
  constexpr Outcome Step(State& state, int action) const {
    constexpr double kSeconds = 0.2;
    const double torque = action - 1;
    State k1 = Rates(state, torque);
    State k2 = Rates(Plus(state, kSeconds / 2, k1), torque);
    State k3 = Rates(Plus(state, kSeconds / 2, k2), torque);
    State k4 = Rates(Plus(state, kSeconds, k3), torque);
    State next = Plus(state, kSeconds / 6, Plus(Plus(Plus(k1, 2, k2), 2, k3), 1, k4));
    state = {WrapAngle(next.shoulder), WrapAngle(next.elbow),
             Clip(next.shoulder_spin, -kMaxShoulderSpin, kMaxShoulderSpin),
             Clip(next.elbow_spin, -kMaxElbowSpin, kMaxElbowSpin)};

    const double height = -SinCos(state.shoulder).cos - SinCos(state.shoulder + state.elbow).cos;
    return {height > 1 ? 0.0 : -1.0, height > 1};
  }

  constexpr void Observe(const State& state, float* out) const {
    SineCosine shoulder = SinCos(state.shoulder);
    SineCosine elbow = SinCos(state.elbow);
    out[0] = static_cast<float>(shoulder.cos);
    out[1] = static_cast<float>(shoulder.sin);
    out[2] = static_cast<float>(elbow.cos);
    out[3] = static_cast<float>(elbow.sin);
    out[4] = static_cast<float>(state.shoulder_spin);
    out[5] = static_cast<float>(state.elbow_spin);
  }

  constexpr bool IsValid(const State& state) const {
    return IsWithin(state.shoulder, 2 * kPi) && IsWithin(state.elbow, 2 * kPi) &&
           IsWithin(state.shoulder_spin, kMaxShoulderSpin) &&
           IsWithin(state.elbow_spin, kMaxElbowSpin);
  }

 private:
  static constexpr State Plus(const State& a, double scale, const State& b) {
    return {a.shoulder + scale * b.shoulder, a.elbow + scale * b.elbow,
            a.shoulder_spin + scale * b.shoulder_spin, a.elbow_spin + scale * b.elbow_spin};
  }

  // Solves inertia * accelerations = torques. Each link has a length, a mass and a moment of
  // inertia of 1, and its centre of mass in the middle.
  static constexpr State Rates(const State& state, double torque) {
    constexpr double kGravity = 9.8;
    SineCosine shoulder = SinCos(state.shoulder);
    SineCosine elbow = SinCos(state.elbow);

    const double upper = 3.5 + elbow.cos;
    const double coupling = 1.25 + 0.5 * elbow.cos;
    constexpr double kLower = 1.25;

    const double weight = 0.5 * kGravity * (shoulder.sin * elbow.cos + shoulder.cos * elbow.sin);
    const double at_shoulder =
        elbow.sin * state.elbow_spin * (0.5 * state.elbow_spin + state.shoulder_spin) -
        1.5 * kGravity * shoulder.sin - weight;
    const double at_elbow =
        torque - 0.5 * elbow.sin * state.shoulder_spin * state.shoulder_spin - weight;

    const double inverse = 1 / (upper * kLower - coupling * coupling);
    return {state.shoulder_spin, state.elbow_spin,
            (kLower * at_shoulder - coupling * at_elbow) * inverse,
            (upper * at_elbow - coupling * at_shoulder) * inverse};
  }
};

}  // namespace eligo
