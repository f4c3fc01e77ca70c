# Swing a pendulum up from its angle alone.
name: pendulum-no-velocities
env:
  builtin: Pendulum-v1
  options: {hide_velocities: true}
model:
  layers:
    shared: [{min_gru: {size: 16, horizon: 4}}]
    actor: [{linear: {size: 32}}, tanh, {linear: {size: 16}}, tanh]
    critic: [{linear: {size: 32}}, tanh, {linear: {size: 16}}, tanh]
actor_critic: {gamma: 0.9, lambda_actor: 0.7, lambda_critic: 0.7, entropy_weight: 0.07}
optimizer:
  learning_rate: {start: 6e-3, end: 0}
stop: {steps: 1_500_000, mean_return: -250}
