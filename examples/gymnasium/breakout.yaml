# Needs `pip install minatar`, which registers nothing on import. This is its MinAtar/Breakout-v1.
name: breakout
env:
  factory: minatar.gym:BaseEnv
  options: {game: breakout, use_minimal_action_set: true}
model:
  layers:
    shared:
      - permute: {axes: [2, 0, 1]}
      - conv2d: {channels: 8, kernel: 3}
      - flatten
      - leaky_relu
      - linear: {size: 64}
      - leaky_relu
actor_critic: {lambda_actor: 0.95, lambda_critic: 0.95, entropy_weight: 0.3, critic_weight: 0.3}
optimizer:
  learning_rate: {start: 3e-3, end: 0}
rollout: {envs_per_shard: 16, steps: 8}
stop: {steps: 5_000_000, mean_return: 10}
