# Balance a pole from positions alone. The memory has to work out how fast things move.
name: cartpole-no-velocities
env:
  builtin: CartPole-v1
  options: {hide_velocities: true}
model:
  layers:
    shared: [{min_gru: {size: 16, horizon: 4}}]
    actor: [{linear: {size: 32}}, tanh]
    critic: [{linear: {size: 32}}, tanh]
actor_critic: {gamma: 0.99, lambda_actor: 0.9, lambda_critic: 0.9, entropy_weight: 0.001}
optimizer:
  learning_rate: {start: 5e-3, end: 0}
rollout: {envs_per_shard: 8, steps: 16}
stop: {steps: 1_000_000, mean_return: 475}
